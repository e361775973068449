package catalog_test

import (
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func grantOf(t *testing.T, c *catalog.Catalog, secret string) access.Grant {
	t.Helper()
	grant, ok := c.Authenticate(secret)
	if !ok {
		t.Fatalf("secret %q was turned away", secret)
	}
	return grant
}

func turnedAway(t *testing.T, c *catalog.Catalog, secret string) {
	t.Helper()
	if grant, ok := c.Authenticate(secret); ok {
		t.Fatalf("secret %q got %+v", secret, grant)
	}
}

func wantRevoked(t *testing.T, grant access.Grant, want bool) {
	t.Helper()
	revoked := false
	select {
	case <-grant.Revoked:
		revoked = true
	default:
	}
	if revoked != want {
		t.Fatalf("grant %q: revoked is %v", grant.Name, revoked)
	}
}

func withKeys(keys ...catalog.Key) catalog.Static { return catalog.Static{Keys: keys} }

var root = catalog.Key{Name: "root", Role: access.Admin, Secret: "secret of root"}

func TestAccessWithoutKeys(t *testing.T) {
	c := open(t, node.Config{}).Catalog
	anyone := grantOf(t, c, "")
	turnedAway(t, c, "guess")
	testkit.NoError(t, c.SetStatic(withAPI(1)))
	wantRevoked(t, anyone, false)

	testkit.NoError(t, c.SetStatic(withKeys(root)))
	wantRevoked(t, anyone, true)
	turnedAway(t, c, "")

	c.RequireKeys()
	admin := grantOf(t, c, root.Secret)
	wantRevoked(t, admin, false)
	testkit.NoError(t, c.SetStatic(catalog.Static{}))
	wantRevoked(t, admin, true)
	turnedAway(t, c, "")
}

func TestOnlyAChangedKeyIsRevoked(t *testing.T) {
	c, ctx := open(t, node.Config{Catalog: withKeys(root)}).Catalog, t.Context()
	admin := grantOf(t, c, root.Secret)
	shop := catalog.Key{Name: "shop", Role: access.App, Namespace: "shop"}
	made, _, err := c.PutKey(ctx, shop, always)
	testkit.NoError(t, err)
	secret := made.Value.Secret
	app := grantOf(t, c, secret)
	if read, _ := c.Key("shop"); read.Value != shop || app.Namespace != "shop" || app.Role != access.App {
		t.Fatalf("read %+v, granted %+v", read, app)
	}

	testkit.NoError(t, c.SetStatic(withKeys(root)))
	testkit.NoError(t, errOf(c.PutKey(ctx, shop, always)))
	wantRevoked(t, app, false)

	shop.Role = access.Read
	testkit.NoError(t, errOf(c.PutKey(ctx, shop, always)))
	wantRevoked(t, app, true)
	reader := grantOf(t, c, secret)

	shop.Secret = "another secret of the shop"
	testkit.NoError(t, errOf(c.PutKey(ctx, shop, always)))
	wantRevoked(t, reader, true)
	turnedAway(t, c, secret)

	reader = grantOf(t, c, shop.Secret)
	testkit.NoError(t, c.DeleteKey(ctx, "shop", always))
	wantRevoked(t, reader, true)
	turnedAway(t, c, shop.Secret)
	wantRevoked(t, admin, false)
}

func TestKeysThatAreRefused(t *testing.T) {
	c, ctx := open(t, node.Config{}).Catalog, t.Context()
	wantErr(t, errOf(c.PutKey(ctx, catalog.Key{Name: "shop", Role: access.App}, always)), catalog.ErrConflict)
	const secret = "long enough to be stored"
	testkit.NoError(t, errOf(c.PutKey(ctx, catalog.Key{Name: "ops", Role: access.Admin, Secret: secret}, always)))
	wantErr(t, c.DeleteKey(ctx, "ops", always), catalog.ErrConflict)
	wantErr(t, errOf(c.PutKey(ctx, catalog.Key{Name: "ops", Role: access.Read}, always)), catalog.ErrConflict)

	for _, key := range []catalog.Key{
		{Name: "a b", Role: access.App},
		{Name: "k", Role: "owner"},
		{Name: "k", Role: access.App, Namespace: "$system"},
		{Name: "k", Role: access.App, Secret: "short"},
		{Name: "k", Role: access.App, Secret: secret},
	} {
		wantErr(t, errOf(c.PutKey(ctx, key, always)), core.ErrInvalid)
	}
	wantErr(t, withKeys(catalog.Key{Name: "k", Role: access.App}).Validate(), core.ErrInvalid)
	wantErr(t, withKeys(root, catalog.Key{Name: "k", Role: access.App, Secret: root.Secret}).Validate(), core.ErrInvalid)

	testkit.NoError(t, c.SetStatic(withKeys(root)))
	wantErr(t, errOf(c.PutKey(ctx, catalog.Key{Name: "root", Role: access.Admin}, always)), catalog.ErrConflict)
	wantRevoked(t, grantOf(t, c, secret), false)
}
