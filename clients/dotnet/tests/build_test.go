package tests

import (
	"crypto/rand"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/scenario"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const (
	root     = "../../.."
	solution = ".."
	shopDir  = root + "/examples/shop-dotnet"

	shopProgram = shopDir + "/bin/Release/net10.0/Shop.dll"
	testProgram = "Penstock.Tests/bin/Release/net10.0/Penstock.Tests.dll"
)

// compiler names the compiler server of this run. All its builds share it,
// since a compiler takes longer to warm up than to compile a package.
var compiler = "penstock-" + rand.Text()

var compilerRuns bool

func TestMain(m *testing.M) {
	m.Run()
	if compilerRuns {
		stopCompiler()
	}
}

// stopCompiler spares other compiler servers, unlike "dotnet build-server shutdown".
// If it fails, the server ends by itself after some idle minutes.
func stopCompiler() {
	info, _ := run(dotnet("--list-sdks"))
	if newest := regexp.MustCompile(`(\S+) \[(.+)]$`).FindStringSubmatch(info); newest != nil {
		_, _ = run(dotnet(filepath.Join(newest[2], newest[1], "Roslyn", "bincore", "VBCSCompiler.dll"), "-shutdown", "-pipename:"+compiler))
	}
}

// dotnet returns a command that asks no feed.
func dotnet(args ...string) *exec.Cmd {
	cmd := exec.Command("dotnet", args...)
	cmd.Env = append(os.Environ(),
		"DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_NOLOGO=1", "DOTNET_GENERATE_ASPNET_CERTIFICATE=false",
		"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=true", "DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK=true",
		"NUGET_CERT_REVOCATION_MODE=offline")
	if flag.Lookup("test.bench").Value.String() == "" {
		// Nothing in a test runs for long enough to gain from profiling itself, optimizing much or spinning.
		cmd.Env = append(cmd.Env, "DOTNET_TieredCompilation=1", "DOTNET_TieredPGO=0", "DOTNET_TC_CallCountThreshold=1000",
			"DOTNET_gcServer=0", "DOTNET_GCgen0size=4000000", "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit=0")
	}
	return cmd
}

// msbuild returns a command that builds in one process.
func msbuild(args ...string) *exec.Cmd {
	cmd := dotnet(append(args, "-maxCpuCount:1")...)
	cmd.Env = append(cmd.Env, "SharedCompilationId="+compiler)
	return cmd
}

func run(cmd *exec.Cmd) (string, error) {
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// buildOnce builds the packages, the shop and the test program, with analyzers
// on and warnings as errors.
var buildOnce = sync.OnceValue(func() error {
	for _, dir := range []string{solution, shopDir, root + "/internal/httpx/format/testdata", root + "/internal/httpx/gate/testdata", root + "/docs"} {
		if err := noteInputs(dir); err != nil {
			return err
		}
	}
	compilerRuns = true
	_, err := run(msbuild("build", solution, "--configuration", "Release"))
	return err
})

// noteInputs looks at the files that only dotnet reads, so that go test does
// not reuse a result after they have changed.
func noteInputs(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name := entry.Name(); name == "bin" || name == "obj" {
			return filepath.SkipDir
		}
		_, err = os.Stat(path)
		return err
	})
}

func build(t testing.TB) {
	t.Helper()
	testkit.Need(t, "dotnet")
	if err := buildOnce(); err != nil {
		t.Fatal(err)
	}
}

// patient returns a connection string under which a cold start on a loaded machine is no outage.
func patient(server string) string {
	return "Address=" + server + ";ConnectTimeout=00:01:00;CommandTimeout=00:01:00"
}

// startTestProgram starts one of the servers in Penstock.Tests.
func startTestProgram(t testing.TB, args ...string) *scenario.Instance {
	t.Helper()
	build(t)
	p := testkit.Start(t, dotnet(append([]string{testProgram}, args...)...))
	return &scenario.Instance{Process: p, URL: fmt.Sprint("http://", p.WaitLog("ready")["listen"])}
}

func startProbe(t *testing.T, server string, origin *scenario.Origin) *scenario.Instance {
	t.Helper()
	return startTestProgram(t, "probe", server, origin.URL)
}

var listening = regexp.MustCompile(`Now listening on: (http://\S+)\n`)

// startApp starts an ordinary ASP.NET Core application, and returns its URL.
func startApp(t *testing.T, program, server string) string {
	t.Helper()
	cmd := dotnet(program, "--urls", "http://127.0.0.1:0", "--server", server)
	cmd.Env = append(cmd.Env, "HOME="+t.TempDir()) // data protection keeps its keys there
	p := testkit.Start(t, cmd)
	testkit.Eventually(t, program+" to listen", func() bool { return listening.MatchString(p.Output()) })
	return listening.FindStringSubmatch(p.Output())[1]
}
