package proxy

import (
	"reflect"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// checkCarried sets each field of a section that the options have too, alone,
// and looks for it in the options.
func checkCarried[S, O any](t *testing.T, convert func(*S) O) {
	t.Helper()
	for field := range reflect.TypeFor[S]().Fields() {
		if _, ok := reflect.TypeFor[O]().FieldByName(field.Name); !ok || field.Name == "CredentialHeaders" { // not a route's
			continue
		}
		var section S
		switch v := reflect.ValueOf(&section).Elem().FieldByName(field.Name); v.Kind() {
		case reflect.Bool:
			v.SetBool(true)
		case reflect.String:
			v.SetString("x")
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case reflect.Struct:
			v.Field(0).Set(reflect.MakeSlice(v.Field(0).Type(), 1, 1))
		default:
			v.Set(reflect.ValueOf(1).Convert(v.Type()))
		}
		if reflect.ValueOf(convert(&section)).FieldByName(field.Name).IsZero() {
			t.Errorf("%T.%s does not reach the middleware", section, field.Name)
		}
	}
}

func TestEverySettingReachesItsMiddleware(t *testing.T) {
	checkCarried[settings.Cache](t, cacheOptions)
	checkCarried[settings.Idempotency](t, idempotencyOptions)
	checkCarried[settings.Reserve](t, reserveOptions)
}
