package rest

import (
	"errors"
	"reflect"
	"strings"

	"github.com/go-playground/validator/v10"
)

func newValidator() *validator.Validate {
	v := validator.New(validator.WithRequiredStructEnabled())
	v.RegisterTagNameFunc(jsonName)
	return v
}

// validate applies the validate tags of openapi.yaml. They cover what is lost in
// translation, such as a zero that the engine would take for a default; the
// engine checks the rest.
func (d *Handler) validate(body any) error {
	err := d.validator.Struct(body)
	faults, ok := errors.AsType[validator.ValidationErrors](err)
	if !ok {
		return err
	}
	_, field, _ := strings.Cut(faults[0].Namespace(), ".") // it starts with the Go type
	return invalidField(dotMapKeys(field), describeFault(faults[0]))
}

// dotMapKeys turns plans[pro][rate].limit into plans.pro.rate.limit, as every
// other error spells it. No other map has validate tags below it.
func dotMapKeys(field string) string {
	if !strings.HasPrefix(field, "plans[") {
		return field
	}
	return strings.NewReplacer("[", ".", "]", "").Replace(field)
}

func describeFault(fault validator.FieldError) string {
	list := fault.Kind() == reflect.Slice
	switch tag := fault.Tag(); {
	case strings.HasPrefix(tag, "required") && fault.Kind() == reflect.String:
		return "is required and may not be empty"
	case tag == "required":
		return "is required"
	case tag == "excluded_with":
		return "cannot stand beside " + strings.ToLower(fault.Param())
	case tag == "excluded_without":
		return "needs " + strings.ToLower(fault.Param())
	case tag == "oneof":
		return "must be one of " + strings.ReplaceAll(fault.Param(), " ", ", ")
	case tag == "min" && list:
		return "may not be empty"
	case tag == "max" && list:
		return "may hold at most " + fault.Param() + " entries"
	case tag == "min":
		return "must be at least " + fault.Param()
	case tag == "max":
		return "must be at most " + fault.Param()
	}
	return "is invalid"
}
