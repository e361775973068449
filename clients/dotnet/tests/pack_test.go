package tests

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// newApp is a project as "dotnet new web" makes it, with the lines from the
// manual's first example and no using directive.
var newApp = map[string]string{
	"nuget.config": `<configuration>
  <packageSources><clear /><add key="penstock" value="feed" /></packageSources>
  <auditSources><clear /></auditSources>
</configuration>`,

	"App.csproj": `<Project Sdk="Microsoft.NET.Sdk.Web">
  <PropertyGroup>
    <TargetFramework>net10.0</TargetFramework>
    <Nullable>enable</Nullable>
    <ImplicitUsings>enable</ImplicitUsings>
    <TreatWarningsAsErrors>true</TreatWarningsAsErrors>
  </PropertyGroup>
  <ItemGroup><PackageReference Include="Penstock.AspNetCore" Version="*" /></ItemGroup>
</Project>`,

	"Program.cs": `var builder = WebApplication.CreateBuilder(args);
builder.Services.AddPenstock(builder.Configuration["server"]!)
    .AddLimits(limits => limits.Defaults.Timeout = TimeSpan.FromMinutes(1)); // for a loaded machine
var app = builder.Build();
app.UsePenstock();
app.MapPost("/orders", CreateOrder).RequireLimit("api").RequireIdempotency();
app.MapGet("/catalog", CreateOrder).CacheResponse(TimeSpan.FromSeconds(30));
app.Run();

static Guid CreateOrder() => Guid.NewGuid();`,
}

func TestANewAppInstallsThePackages(t *testing.T) {
	build(t)
	dir := t.TempDir()
	if err := run(dotnet("pack", solution, "--no-build", "--property:PackageOutputPath="+filepath.Join(dir, "feed"))); err != nil {
		t.Fatal(err)
	}
	for name, content := range newApp {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	install := dotnet("build", dir, "--output", filepath.Join(dir, "bin"))
	install.Env = append(install.Env, "NUGET_PACKAGES="+t.TempDir()) // NuGet would reuse an older build of the same version
	if err := run(install); err != nil {
		t.Fatal(err)
	}

	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", policies))
	url := startApp(t, filepath.Join(dir, "bin", "App.dll"), server.RESP)
	first, _ := order(t, url, "1")
	for _, next := range [][2]string{{"1", first}, {"1", first}, {"2", "429"}, {"1", first}} {
		key, want := next[0], next[1]
		got, header := order(t, url, key)
		if !strings.HasPrefix(got, want) || header.Get("RateLimit") == "" {
			t.Errorf("got %s with %v, want %s", got, header, want)
		}
	}
	if !strings.HasPrefix(first, "200") {
		t.Errorf("the first order got %s", first)
	}
}

// order returns the status and the body of an order that always has the same key.
func order(t *testing.T, url, key string) (string, http.Header) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/orders", nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Idempotency-Key", key)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%d %s", resp.StatusCode, body), resp.Header
}
