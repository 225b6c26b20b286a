package usage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	promconfig "github.com/prometheus/common/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/internal/usage"
)

var onePod = []usage.PodPeriod{{Name: "p", From: time.Unix(0, 0), To: time.Unix(3600, 0)}}

// serving answers with a peak for onePod. top and labels go into that answer.
func serving(t *testing.T, top, labels string, edit func(*usage.Config)) (*usage.Client, *[]*http.Request) {
	var asked []*http.Request
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseForm())
		asked = append(asked, r)
		_, _ = fmt.Fprintf(
			w,
			`{"status":"success",%s"data":{"resultType":"vector","result":[{"metric":{%s"pod":"p","unit":"bytes"},"value":[1,"5"]}]}}`,
			top,
			labels,
		)
	}))
	t.Cleanup(server.Close)
	config := usage.NewConfig()
	config.Address = server.URL
	if edit != nil {
		edit(&config)
	}
	client, err := usage.NewClient(config)
	require.NoError(t, err)
	return client, &asked
}

func TestAPartialAnswerIsAnError(t *testing.T) {
	for top, whole := range map[string]bool{
		`"warnings":["receive series from store-1: context deadline exceeded"],`: false, // Thanos
		`"isPartial":true,`:  false, // VictoriaMetrics
		`"isPartial":false,`: true,
		`"warnings":["PromQL info: metric might not be a counter"],`: true,
	} {
		client, _ := serving(t, top, "", nil)
		peaks, peaksErr := client.Peaks(t.Context(), onePod)
		samples, samplesErr := client.Latest(t.Context(), []string{"n"}, time.Now())
		assert.Equal(t, []bool{whole, whole, whole, whole},
			[]bool{len(peaks) > 0, len(samples) > 0, peaksErr == nil, samplesErr == nil}, top)
	}
}

// Google's and Azure's managed servers drop a metric.
func TestAPeakSaysThatItFellBack(t *testing.T) {
	for labels, want := range map[string]bool{"": false, `"fallback":"rss",`: true} {
		client, _ := serving(t, "", labels, nil)
		peaks, err := client.Peaks(t.Context(), onePod)
		require.NoError(t, err)
		assert.Equal(t, want, peaks[usage.Container{Pod: "p"}].FellBack)
	}
}

// Mimir needs the path and the header, and Google refuses a parameter that it does not know.
func TestAQueryHasWhatWasConfiguredAndNoMore(t *testing.T) {
	client, asked := serving(t, "", "", func(config *usage.Config) {
		config.Address += "/prometheus"
		config.HTTP.HTTPHeaders = &promconfig.Headers{
			Headers: map[string]promconfig.Header{"X-Scope-OrgID": {Values: []string{"team"}}},
		}
	})
	_, err := client.Peaks(t.Context(), onePod)
	require.NoError(t, err)
	request := (*asked)[0]
	assert.Equal(t, []string{"/prometheus/api/v1/query", "team", ""},
		[]string{request.URL.Path, request.Header.Get("X-Scope-OrgID"), request.Header.Get("Authorization")})
	assert.Len(t, request.Form, 2)
	assert.Equal(t, "3900", request.Form.Get("time"), "VictoriaMetrics hides the 30 seconds before a query about now")
}

func TestAmazonGetsASignedQuery(t *testing.T) {
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "KEY", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none, "AWS_PROFILE": "",
	} {
		t.Setenv(name, value)
	}
	for host, signed := range map[string]bool{
		"aps-workspaces.eu-west-1.amazonaws.com": true, "aps-workspaces-fips.eu-west-1.api.aws": true,
		"vpce-1.aps-workspaces.eu-west-1.vpce.amazonaws.com": true, "aps-workspaces.eu-west-1.amazonaws.com.example": false,
	} {
		// The test's server is the proxy, so nothing leaves this machine.
		client, asked := serving(t, "", "", func(config *usage.Config) {
			proxy, _ := url.Parse(config.Address)
			config.Address, config.HTTP.ProxyURL = "http://"+host+"/workspaces/ws-1", promconfig.URL{URL: proxy}
		})
		_, err := client.Peaks(t.Context(), onePod)
		require.NoError(t, err)
		request := (*asked)[0]
		assert.Contains(t, request.Form.Get("query"), "container_memory")
		assert.Equal(t, signed, strings.Contains(request.Header.Get("Authorization"), "/eu-west-1/aps/aws4_request"), host)
	}
}

func TestBatchesAreCutByLengthAndBySpan(t *testing.T) {
	client, asked := serving(t, "", "", nil)
	var pods []usage.PodPeriod
	var namespaces []string
	for i := range 1000 {
		namespaces = append(namespaces, fmt.Sprintf("project-%d-development", i))
		pods = append(pods, usage.PodPeriod{
			Namespace: namespaces[i/10], Name: fmt.Sprintf("a.%061d", i), From: time.Unix(0, 0), To: time.Unix(int64(i)*100, 0),
		})
	}
	for left := pods; len(left) > 0; left = left[client.Batch(left):] {
		_, err := client.Peaks(t.Context(), left[:client.Batch(left)])
		require.NoError(t, err)
	}
	assert.Less(t, len(*asked), 30)
	_, err := client.Latest(t.Context(), namespaces, time.Now())
	require.NoError(t, err)
	for _, request := range *asked {
		assert.LessOrEqual(t, len(request.Form.Get("query")), 16<<10, "VictoriaMetrics refuses more")
	}

	ran := func(from, hours int64) usage.PodPeriod {
		return usage.PodPeriod{Name: "p", From: time.Unix(from*3600, 0), To: time.Unix((from+hours)*3600, 0)}
	}
	sparse := []usage.PodPeriod{ran(0, 1), ran(5, 1), ran(24, 1), ran(48, 1)}
	assert.Equal(t, 2, client.Batch(sparse))
	assert.Equal(t, 4, client.Batch(slices.Insert(sparse, 0, ran(0, 20))), "a long run needs a long window anyway")
}

func TestARunOfManyDaysIsAskedForInPartsAtTheUsualStep(t *testing.T) {
	client, asked := serving(t, "", "", nil)
	const days = 10 * 24 * 3600
	_, err := client.Peaks(t.Context(), []usage.PodPeriod{{Name: "p", From: time.Unix(300, 0), To: time.Unix(days, 0)}})
	require.NoError(t, err)
	end := int64(days + 300)
	for _, request := range *asked {
		window, err := strconv.ParseInt(
			regexp.MustCompile(`\[(\d+)000ms:10000ms\]`).FindStringSubmatch(request.Form.Get("query"))[1],
			10,
			64,
		)
		require.NoError(t, err)
		assert.LessOrEqual(t, window/10, int64(30_000), "VictoriaMetrics refuses more steps")
		assert.Equal(t, fmt.Sprint(end), request.Form.Get("time"))
		end -= window
	}
	assert.Zero(t, end)
}
