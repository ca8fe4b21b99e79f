package main

import (
	"strings"
	"testing"
)

func TestRatesAreReadAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"100/1m":  {"100/1m", "100/m", "100/min", "100/Minute", "100/60s", " 100 / 1 min ", "100 per minute", "100 PER MIN"},
		"10/1s":   {"10/s", "10/S", "10/sec", "10/second", "10/1000ms"},
		"5/1h":    {"5/hour", "5/h", "5/hr", "5/60 minutes"},
		"5/1h30m": {"5/1h30m", "5/1.5h", "5/1 hour 30 mins", "5/90m"},
		"1/24h":   {"1/d", "1/day", "1/1d"},
		"1/336h":  {"1/2 weeks", "1/14days"},
		"2/1ms":   {"2/ms", "2/MS"},
		"1/10m":   {"1/10m"},
		"1/1m10s": {"1/70s"},
	} {
		for _, text := range texts {
			var p pace
			if err := p.Set(text); err != nil || p.String() != want {
				t.Errorf("%q is read as %q, %v; want %s", text, &p, err, want)
			}
		}
	}
}

func TestBadRatesAreToldTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"a count and a period": {"", "100", "100/", "/m", "10rps", "100/ "},
		"whole number":         {"0/s", "-1/s", "0.5/s", "1,000/h", "1k/h", "99999999999999999999/s"},
		"must be positive":     {"1/0s", "1/-1m", "1/0"},
		"a number and a unit":  {"100/60", "1/1h30", "1/m/s"},
		"the unit must be":     {"1/month", "1/fortnight"},
		"minutes or months":    {"1/M", "1/3M"},
		"not a number":         {"1/1.2.3d"},
		"a hundred years":      {"1/99999999999d"},
	} {
		for _, text := range texts {
			if err := new(pace).Set(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, want %q", text, err, cause)
			}
		}
	}
}
