package usage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	promconfig "github.com/prometheus/common/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// answering gives every query the same series, each as "pod unit value".
func answering(t *testing.T, asked *http.Request, series ...string) *usage.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseForm())
		*asked = *r
		var results []string
		for _, one := range series {
			part := strings.Fields(one)
			results = append(results,
				fmt.Sprintf(`{"metric":{"namespace":"n","container":"c","pod":%q,"unit":%q},"value":[1,%q]}`, part[0],
					part[1], part[2]))
		}
		_, _ = fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, strings.Join(results, ","))
	}))
	t.Cleanup(server.Close)
	config := usage.NewConfig()
	config.Address, config.HTTP.BasicAuth = server.URL, &promconfig.BasicAuth{Username: "reader", Password: "secret"}
	client, err := usage.NewClient(config)
	require.NoError(t, err)
	return client
}

func TestOnlySanePeaksWithEnoughSamplesAreBelieved(t *testing.T) {
	var asked http.Request
	client := answering(t, &asked,
		"twice bytes 700", "twice bytes 500", "twice seconds 90", "short bytes 9", "short seconds 20", "untimed bytes 5",
		"nan bytes NaN", "nan seconds 90", "endless bytes +Inf", "endless seconds 90", "negative bytes -4",
		"negative seconds 1e300")
	peaks, err := client.Peaks(t.Context(),
		[]usage.PodPeriod{{Namespace: "n", Name: `a.b"}or{`, From: time.Unix(0, 0), To: time.Unix(3600, 0)}})
	require.NoError(t, err)
	believed := map[string]int64{}
	for container, peak := range peaks {
		if client.Believable(peak, time.Hour) {
			believed[container.Pod] = peak.Bytes
		}
	}
	assert.Equal(t, map[string]int64{"twice": 700, "untimed": 5}, believed)
	assert.NotContains(t, peaks, usage.Container{Namespace: "n", Pod: "nan", Name: "c"}, "with no bytes, it has no series")
	assert.False(t, client.Believable(usage.Peak{Bytes: 5, Span: -1}, time.Second))

	assert.Contains(t, asked.Form.Get("query"), `pod=~"a\\.b\"\\}or\\{"`)
	user, _, _ := asked.BasicAuth()
	assert.Equal(t, "reader", user)
}
