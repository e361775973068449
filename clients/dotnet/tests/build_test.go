package tests

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

// dotnet returns a command that leaves no server running and asks no feed.
func dotnet(args ...string) *exec.Cmd {
	cmd := exec.Command("dotnet", args...)
	cmd.Env = append(os.Environ(),
		"DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_NOLOGO=1", "DOTNET_GENERATE_ASPNET_CERTIFICATE=false",
		"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=true", "DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK=true",
		"NUGET_CERT_REVOCATION_MODE=offline", "MSBUILDDISABLENODEREUSE=1", "UseSharedCompilation=false")
	return cmd
}

// run runs one of the SDK's tools, which ends too soon to gain from profiling itself.
func run(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Env, "DOTNET_TieredPGO=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// buildOnce builds the packages, the shop and the test program, with analyzers
// on and warnings as errors.
var buildOnce = sync.OnceValue(func() error {
	for _, dir := range []string{solution, shopDir, root + "/internal/httpx/format/testdata", root + "/internal/httpx/gate/testdata", root + "/docs"} {
		if err := noteInputs(dir); err != nil {
			return err
		}
	}
	return run(dotnet("build", solution, "--configuration", "Release"))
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
