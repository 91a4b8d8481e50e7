//go:build unix

package live_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

const keyCommand = "--api-key-command=sh issue.sh an-argument-to-hide"

// issueKeys writes the command's script. It prints numbered keys, and fails once it has printed so many.
func issueKeys(r *rig.Rig, most int) (runs func() int) {
	r.Write("runs", "")
	r.Write("issue.sh", fmt.Sprintf(`printf x >> runs; n=$(wc -c < runs); [ $n -le %d ] && echo "fresh$((n))key"`, most))
	return func() int { return len(r.Read("runs")) }
}

// guard serves the simulator to the requests that it allows, and echoes the credentials of any other.
func guard(r *rig.Rig, allows func(*http.Request) bool) {
	var mu sync.Mutex
	simulator := r.Simulator("jitter=0")
	r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		mu.Lock()
		allowed := allows(req)
		mu.Unlock()
		if allowed {
			simulator.ServeHTTP(w, req)
			return
		}
		echo := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
		http.Error(w, "not "+echo+" "+req.Header.Get("X-Amz-Security-Token"), http.StatusUnauthorized)
	}))
}

// keysLast allows each key for so long after its first use.
func keysLast(life time.Duration) func(*http.Request) bool {
	firstUse := map[string]time.Time{}
	return func(req *http.Request) bool {
		key := req.Header.Get("Authorization")
		if firstUse[key].IsZero() {
			firstUse[key] = time.Now()
		}
		return strings.HasPrefix(key, "Bearer fresh") && time.Since(firstUse[key]) < life
	}
}

func TestAKeyIsRenewedBeforeItExpiresAlsoForRequestsBuiltLongAgo(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		runs := issueKeys(r, 99)
		guard(r, keysLast(11*time.Minute))
		l := r.JSON(0, "--rate 1/m --arrivals even -n 36 --output-tokens 2 --metrics-url off", keyCommand).Levels[0]
		assert.Equal(r, 36, l.Requests.OK)
		assert.Equal(r, 4, runs())
	})
}

func TestABurstOfRefusalsRenewsAKeyOnceAndNoKeyIsWritten(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		runs := issueKeys(r, 99)
		guard(r, keysLast(5*time.Second))
		res := r.Run("-c 8 -d 8s --out saved --save-text --html a.html --csv a.csv", keyCommand)
		assert.Equal(r, 2, runs())
		failed := 0
		for _, record := range r.Records("saved") {
			if record.ErrorKind != nil {
				failed++
				assert.Equal(r, "not REDACTED", record.Error)
			}
		}
		assert.Positive(r, failed)
		assert.LessOrEqual(r, failed, 8)
		assert.NotRegexp(r, `fresh\d+key|an-argument`, r.Everything(res))
	})
}

func TestAFailedRenewalKeepsTheLastKeyAndWarns(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		runs := issueKeys(r, 1)
		guard(r, keysLast(time.Hour))
		res := r.Run("--rate 1/s -d 20s --output-tokens 2 --api-key-ttl 5s -q --out saved", keyCommand)
		require.Equal(r, 0, res.Code)
		assert.Equal(r, 1, strings.Count(res.Stderr, "warning: The credentials were not renewed"), res.Stderr)
		assert.Equal(r, 5, runs(), "at 0, 5, 7, 11 and 19 s")
		l := r.JSON(0, "report saved").Levels[0]
		assert.Zero(r, l.Requests.Failed)
		assert.True(r, l.Warned(results.WarningRenewalFailed))
	})
}

func TestEveryCommandSendsTheKeyAndOnlyToItsOwnHosts(t *testing.T) {
	const brief = " -c 1 -n 4 --output-tokens 2"
	for _, line := range []string{
		"probe -n 1", "fit --budget 20s", "capacity --by concurrency --slo e2e<1us --output-tokens 2",
		"sweep --vary seed=1,2" + brief, "--repeat 2 --api anthropic" + brief, "run mix.yaml" + brief,
		"compare --vs other.invalid" + brief, "--metrics-url other.invalid/metrics" + brief,
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			runs := issueKeys(r, 99)
			r.Write("mix.yaml", "classes: [{name: a}, {name: b, api: bedrock}, {name: c, url: other.invalid}]")
			guard(r, func(req *http.Request) bool {
				want := map[string]string{"server.invalid": "Bearer fresh1key"}[req.Host]
				return assert.Equal(r, want, req.Header.Get("Authorization"), "%s: %s", line, req.URL)
			})
			res := r.Run(line, keyCommand)
			assert.NotContains(r, []int{2, 3}, res.Code, "%s: %s", line, res.Stderr)
			assert.Equal(r, 1, runs(), line)
		})
	}
}

func TestNoFileRunsAKeysCommand(t *testing.T) {
	const key = "api-key-command: sh issue.sh"
	rig.Virtual(t, func(r *rig.Rig) {
		runs := issueKeys(r, 99)
		for file, command := range map[string]string{
			key: "run", "API_KEY_COMMAND: sh issue.sh": "capacity", "classes: [{name: a, " + key + "}]": "run",
			"vs-" + key: "compare --vs other.invalid", key + "\nvary: {seed: [1, 2]}": "sweep --allow-launch",
			"vary: {api-key-command: [sh issue.sh]}": "sweep", "variants: [{" + key + "}]": "sweep",
		} {
			r.Write("a.yaml", file)
			res := r.Run(command + " a.yaml")
			assert.Equal(r, 2, res.Code, file)
			assert.Contains(r, res.Stderr, "api-key-command", file)
		}
		assert.Equal(r, 0, r.Run("--dry-run", keyCommand).Code)
		assert.Zero(r, runs())
	})
}

func TestACommandThatGivesNoKeyStopsTheRun(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for command, want := range map[string]string{
			"true": "printed nothing", "echo hush hush": "more than a key", "no-such-program": "not found",
			`sh -c "echo hush; echo hush >&2; exit 4"`: "exit status 4", "echo hush | cat": "no shell",
			"yes hush": "over 64 KB", `echo "hush`: "close its quotes",
		} {
			res := r.Run("-n 1 --api-key-command", command)
			assert.Equal(r, 2, res.Code, command)
			assert.Contains(r, res.Stderr, want)
			assert.NotContains(r, res.Stderr, "hush")
		}
		for _, other := range []string{"--api-key-env KEY", "--aws-sigv4 bedrock", "--header Authorization:x"} {
			assert.Equal(r, 2, r.Run("-n 1 "+other, "--api-key-command=echo key").Code, other)
		}
	})
}

// awsEnvironment replaces all of the machine's own. The metadata service is a mock, whose requests are counted.
func awsEnvironment(t *testing.T, variables ...string) (metadataRequests *atomic.Int64) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	metadataRequests = new(atomic.Int64)
	metadata := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		metadataRequests.Add(1)
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		reply := "role"
		if strings.HasSuffix(req.URL.Path, "/role") {
			reply = `{"Code":"Success","AccessKeyId":"AKIDROLE","SecretAccessKey":"made-up","Token":"made-up-token",` +
				`"Expiration":"` + time.Now().Add(time.Hour).UTC().Format(time.RFC3339) + `"}`
		}
		_, _ = fmt.Fprint(w, reply)
	}))
	metadata.Config.SetKeepAlivesEnabled(false)
	metadata.Start()
	t.Cleanup(metadata.Close)
	for _, variable := range append(variables,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT="+metadata.URL, "AWS_CONFIG_FILE=config", "AWS_SHARED_CREDENTIALS_FILE=none",
	) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return metadataRequests
}

var signature = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/\d{8}/([\w-]+/\w+)/aws4_request, `)

func TestSignaturesAndTemporaryCredentialsStayFreshInALongRun(t *testing.T) {
	awsEnvironment(t, "AWS_PROFILE=p")
	rig.Virtual(t, func(r *rig.Rig) {
		const life = 20 * time.Minute
		r.Write("config", "[profile p]\nregion = eu-west-1\ncredential_process = cat current\n")
		ends := map[string]time.Time{}
		issue := func() {
			id := fmt.Sprintf("AKID%d", len(ends))
			ends[id] = time.Now().Add(life)
			r.Write("current", fmt.Sprintf(`{"Version":1,"AccessKeyId":%q,"SecretAccessKey":"made-up",`+
				`"SessionToken":"made-up-token","Expiration":%q}`, id, ends[id].Format(time.RFC3339)))
		}
		issue()
		r.Env["LOADTEST_API_KEY"] = "another-key"
		guard(r, func(req *http.Request) bool {
			signed, _ := time.Parse("20060102T150405Z", req.Header.Get("X-Amz-Date"))
			found := signature.FindStringSubmatch(req.Header.Get("Authorization"))
			issue()
			return found != nil && found[2] == "eu-west-1/bedrock" && time.Since(signed) < 5*time.Minute &&
				time.Now().Before(ends[found[1]]) && req.Header.Get("X-Api-Key") == ""
		})
		l := r.Level(0, "--api anthropic --aws-sigv4 bedrock --rate 1/m --arrivals even -n 50 --output-tokens 2 "+
			"--metrics-url off")
		assert.Equal(r, 50, l.Requests.OK)

		guard(r, func(*http.Request) bool { return false })
		res := r.Run("--aws-sigv4 bedrock --model m")
		assert.Equal(r, 3, res.Code)
		assert.Contains(r, res.Stderr, "refused the signature")
		assert.NotRegexp(r, "made-up|AKID", res.Stderr)
	})
}

func TestASignatureIsForTheRegionOfAnAWSHostAndGoesToNoOther(t *testing.T) {
	awsEnvironment(t, "AWS_ACCESS_KEY_ID=AKID", "AWS_SECRET_ACCESS_KEY=made-up")
	rig.Virtual(t, func(r *rig.Rig) { // whose dialer reaches only the mock, whatever the name
		scopes := map[string]string{}
		guard(r, func(req *http.Request) bool {
			if found := signature.FindStringSubmatch(req.Header.Get("Authorization")); found != nil {
				scopes[req.Host] = found[2]
			}
			return true
		})
		const west, east = "bedrock-runtime.us-west-2.amazonaws.com", "a.execute-api.us-gov-east-1.amazonaws.com"
		const line = "compare -c 1 -n 4 --no-fail --api bedrock --aws-sigv4 bedrock --url " + west + " --vs " + east
		require.Equal(r, 0, r.Run(line).Code)
		assert.Equal(r, map[string]string{west: "us-west-2/bedrock"}, scopes)
		require.Equal(r, 0, r.Run(line+" --vs-aws-sigv4 sagemaker").Code)
		assert.Equal(r, "us-gov-east-1/sagemaker", scopes[east])
		assert.Contains(r, r.Run("--aws-sigv4 bedrock").Stderr, "set AWS_REGION")
	})
}

func TestTheMetadataServiceIsAskedOnlyOnRequest(t *testing.T) {
	asked := awsEnvironment(t, "AWS_REGION=us-east-1", "AWS_DEFAULTS_MODE=auto")
	r := rig.Actual(t)
	server := httptest.NewServer(r.Simulator("quick"))
	defer server.Close()
	line := "-c 1 -n 1 --output-tokens 2 --warmup 0 --aws-sigv4 bedrock --url " + server.URL
	res := r.Run(line)
	assert.Equal(t, 2, res.Code)
	assert.Contains(t, res.Stderr, "AWS_EC2_METADATA_DISABLED=false")
	assert.Zero(t, asked.Load())

	r.Env["AWS_EC2_METADATA_DISABLED"] = "false"
	assert.Equal(t, 1, r.Level(0, line).Requests.OK)
	assert.Positive(t, asked.Load())
}

func TestAKeyFromACommandGoesIntoAzuresHeader(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		issueKeys(r, 99)
		guard(r, func(req *http.Request) bool {
			req.URL.Path = strings.Replace(req.URL.Path, "/openai/deployments/sim", "/v1", 1)
			return req.Header.Get("Api-Key") == "fresh1key" && req.Header.Get("Authorization") == ""
		})
		run := r.JSON(0, "-c 1 -n 2 --url "+testnet.URL+"/openai/deployments/sim/chat/completions", keyCommand)
		assert.Equal(r, 2, run.Levels[0].Requests.OK)
	})
}
