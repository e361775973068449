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

// newApps are projects as "dotnet new" makes them. The web application has the
// lines from the manual's first example and no using directive.
var newApps = map[string]string{
	"nuget.config": `<configuration>
  <packageSources><clear /><add key="penstock" value="feed" /></packageSources>
  <auditSources><clear /></auditSources>
</configuration>`,

	"Apps.slnx": `<Solution><Project Path="App/App.csproj" /><Project Path="Tool/Tool.csproj" /><Project Path="Worker/Worker.csproj" /></Solution>`,

	"Directory.Build.props": `<Project>
  <PropertyGroup>
    <TargetFramework>net10.0</TargetFramework>
    <OutputType>Exe</OutputType>
    <Nullable>enable</Nullable>
    <ImplicitUsings>enable</ImplicitUsings>
    <TreatWarningsAsErrors>true</TreatWarningsAsErrors>
  </PropertyGroup>
</Project>`,

	"Tool/Tool.csproj": `<Project Sdk="Microsoft.NET.Sdk"><ItemGroup><PackageReference Include="Penstock.Client" Version="*" /></ItemGroup></Project>`,

	"Tool/Program.cs": `using var client = new Penstock.PenstockClient(args[0]);
await client.EnqueueAsync("greetings", "hello");`,

	// With no feed to get the package Microsoft.Extensions.Hosting from, it takes the same assemblies as files.
	"Worker/Worker.csproj": `<Project Sdk="Microsoft.NET.Sdk">
  <ItemGroup>
    <PackageReference Include="Penstock.Hosting" Version="*" />
    <Host Include="$(NetCoreRoot)shared/Microsoft.AspNetCore.App/$(BundledNETCoreAppPackageVersion)/Microsoft.Extensions.*.dll" />
    <Host Remove="$(NetCoreRoot)shared/**/*HealthChecks*" />
    <Reference Include="@(Host)" />
  </ItemGroup>
</Project>`,

	"Worker/Program.cs": `using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;

var builder = Host.CreateEmptyApplicationBuilder(null);
builder.Services.AddPenstockClient(args[0]).AddPenstockWorker<string>("greetings", (job, services, _) =>
{
    services.GetRequiredService<IHostApplicationLifetime>().StopApplication();
    return Console.Out.WriteLineAsync(job.Value);
});
builder.Build().Run();`,

	"App/App.csproj": `<Project Sdk="Microsoft.NET.Sdk.Web"><ItemGroup><PackageReference Include="Penstock.AspNetCore" Version="*" /></ItemGroup></Project>`,

	"App/Program.cs": `var builder = WebApplication.CreateBuilder(args);
builder.Services.AddPenstock(builder.Configuration["server"]!)
    .AddLimits(limits => limits.Defaults.Timeout = TimeSpan.FromMinutes(1)); // for a loaded machine
var app = builder.Build();
app.UsePenstock();
app.MapPost("/orders", CreateOrder).RequireLimit("api").RequireIdempotency();
app.MapGet("/catalog", CreateOrder).CacheResponse(TimeSpan.FromSeconds(30));
app.Run();

static Guid CreateOrder() => Guid.NewGuid();`,
}

func TestNewAppsInstallThePackages(t *testing.T) {
	t.Parallel()
	build(t)
	dir := t.TempDir()
	if _, err := run(msbuild("pack", solution, "--no-build", "--property:PackageOutputPath="+filepath.Join(dir, "feed"))); err != nil {
		t.Fatal(err)
	}
	for name, content := range newApps {
		if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	install := msbuild("build", dir)
	install.Env = append(install.Env, "NUGET_PACKAGES="+t.TempDir()) // NuGet would reuse an older build of the same version
	if _, err := run(install); err != nil {
		t.Fatal(err)
	}

	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", policies))
	program := func(name string) string { return filepath.Join(dir, name, "bin", "Debug", "net10.0", name) }
	for _, app := range [][2]string{{"Tool", ""}, {"Worker", "hello"}} {
		name, want := app[0], app[1]
		if config := string(testkit.Must(os.ReadFile(program(name) + ".runtimeconfig.json"))); strings.Contains(config, "AspNetCore") {
			t.Errorf("%s needs ASP.NET Core: %s", name, config)
		}
		if p := testkit.Start(t, dotnet(program(name)+".dll", patient(server.RESP))); p.Wait() != 0 || strings.TrimSpace(p.Output()) != want {
			t.Errorf("%s did not end with %q", name, want)
		}
	}

	url := startApp(t, program("App")+".dll", patient(server.RESP))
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
