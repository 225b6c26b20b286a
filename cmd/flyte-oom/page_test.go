package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var savePage = flag.String("save-page", "", "where BenchmarkPage is to leave its page")

// pageUse is what testdata/use-page.html has found.
type pageUse struct {
	Milliseconds map[string]float64
	Failures     []string
}

// servePage returns a function that uses the page of a made-up fleet in headless Chromium.
func servePage(t testing.TB, runs int) (page string, use func() pageUse) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	_, args := madeUpFleet(t, runs)
	var written strings.Builder
	require.Zero(t, run(t.Context(), args, nil, &written, os.Stderr))
	uses := make(chan pageUse, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/report":
			// A page that the browser may keep would come back with its filter in effect anyway.
			w.Header().Set("Cache-Control", "no-store")
			_, _ = fmt.Fprint(w, written.String())
		case "/elsewhere":
			_, _ = fmt.Fprint(w, "another page")
		case "/outcome":
			var found pageUse
			_ = json.NewDecoder(r.Body).Decode(&found)
			uses <- found
		default:
			http.ServeFile(w, r, "testdata/use-page.html")
		}
	}))
	t.Cleanup(server.Close)
	return written.String(), func() (found pageUse) {
		// Chromium's children still write to the profile after it has ended.
		profile, err := os.MkdirTemp("", "chromium")
		require.NoError(t, err)
		defer func() { _ = os.RemoveAll(profile) }()
		browser := exec.Command(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
			"--disable-background-networking", "--disable-component-update", "--disable-sync", "--window-size=1400,1000",
			"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+profile, server.URL)
		if os.Geteuid() == 0 {
			browser.Args = append(browser.Args, "--no-sandbox")
		}
		require.NoError(t, browser.Start())
		select {
		case found = <-uses:
		case <-time.After(3 * time.Minute):
		}
		require.NoError(t, browser.Process.Signal(os.Interrupt))
		_ = browser.Wait()
		require.Empty(t, found.Failures)
		require.Len(t, found.Milliseconds, 4)
		return found
	}
}

func TestThePageWorksInChromium(t *testing.T) {
	_, use := servePage(t, 2000)
	use()
}

// BenchmarkPage times a sort, a filter and a chart, each until the next frame is drawn.
func BenchmarkPage(b *testing.B) {
	page, use := servePage(b, 100_000)
	if *savePage != "" {
		require.NoError(b, os.WriteFile(*savePage, []byte(page), 0o600))
	}
	for b.Loop() {
		for action, took := range use().Milliseconds {
			b.ReportMetric(took, action+"-ms")
		}
	}
}
