package cron_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync/cron"
)

const day = 24 * time.Hour

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, spec string, loc *time.Location) *cron.Schedule {
	t.Helper()
	s, err := cron.Parse(spec, loc)
	check(t, err)
	return s
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse("2006-01-02 15:04Z07:00", text)
	check(t, err)
	return at
}

// reading returns what the clocks in loc show at t, written as if it were UTC.
func reading(t time.Time, loc *time.Location) time.Time {
	_, offset := t.In(loc).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// zones returns the zones that ship with Go. Names that share their data appear once.
func zones(t *testing.T) []*time.Location {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(t, err)
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	check(t, err)
	defer archive.Close()
	var all []*time.Location
	seen := make(map[string]bool)
	for _, f := range archive.File {
		data, err := fs.ReadFile(archive, f.Name)
		check(t, err)
		if !seen[string(data)] {
			seen[string(data)] = true
			loc, err := time.LoadLocationFromTZData(f.Name, data)
			check(t, err)
			all = append(all, loc)
		}
	}
	return all
}

// quartersNearChanges returns the quarter hours that the clocks skip or repeat between
// from and to, and those on either side. Zones whose clocks agree in that time get the
// same changes.
func quartersNearChanges(loc *time.Location, from, to time.Time) (quarters []time.Duration, changes string) {
	const quarter = 15 * time.Minute
	for {
		_, change := from.In(loc).ZoneBounds()
		if !change.After(from) || change.After(to) {
			slices.Sort(quarters)
			return slices.Compact(quarters), changes
		}
		ends := []time.Time{reading(change.Add(-time.Second), loc).Add(time.Second), reading(change, loc)}
		changes += fmt.Sprint(change.Unix(), ends)
		slices.SortFunc(ends, time.Time.Compare)
		for r := ends[0].Add(-quarter); !r.After(ends[1].Add(quarter)); r = r.Add(quarter) {
			quarters = append(quarters, r.Sub(r.Truncate(day)))
		}
		from = change
	}
}

func TestEveryZoneRunsOnceEachDay(t *testing.T) {
	t.Parallel()
	first, last := instant(t, "2027-01-01 00:00Z"), instant(t, "2027-12-31 00:00Z")
	walked := make(map[string]bool)
	for _, loc := range zones(t) {
		times, changes := quartersNearChanges(loc, first, last)
		switch {
		case len(times) == 0:
			times = []time.Duration{0}
		case walked[changes]:
			// A zone with the same clocks all year has had every quarter hour, so one is enough.
			times = times[len(times)/2:][:1]
		}
		walked[changes] = true
		for _, at := range times {
			s := parse(t, fmt.Sprintf("%d %d * * *", int(at.Minutes())%60, int(at.Hours())), loc)
			due := time.Date(first.Year(), 1, 1, 0, 0, 0, -1, loc)
			for date := first; !date.After(last); date = date.Add(day) {
				due = s.Next(due)
				// The clocks must reach or pass the day's time at the very moment of the run.
				if want := date.Add(at); reading(due, loc).Before(want) || !reading(due.Add(-1), loc).Before(want) {
					t.Errorf("%v, %q: the run for %s is at %v", loc, s, date.Format(time.DateOnly), due)
					break
				}
			}
		}
	}
	if len(walked) < 10 {
		t.Errorf("found only %d ways to change the clocks", len(walked))
	}
}

// TestNextAgreesWithWatchingTheClock finds the due times by reading the clock each minute.
func TestNextAgreesWithWatchingTheClock(t *testing.T) {
	t.Parallel()
	specs := []struct {
		spec      string
		everyHour bool
		matches   func(r time.Time) bool
	}{
		{"*/20 * * * *", true, func(r time.Time) bool { return r.Minute()%20 == 0 }},
		{"45 0-23 * * sun", true, func(r time.Time) bool { return r.Minute() == 45 && r.Weekday() == time.Sunday }},
		{"0 0 * * *", false, func(r time.Time) bool { return r.Minute() == 0 && r.Hour() == 0 }},
		{"10 */2 * * *", false, func(r time.Time) bool { return r.Minute() == 10 && r.Hour()%2 == 0 }},
		{"* 1,2,23 * * *", false, func(r time.Time) bool { return r.Hour() == 1 || r.Hour() == 2 || r.Hour() == 23 }},
		{"30 0-2 30 * 7", false, func(r time.Time) bool {
			return r.Minute() == 30 && r.Hour() <= 2 && (r.Day() == 30 || r.Weekday() == time.Sunday)
		}},
	}
	elsewhere := time.FixedZone("elsewhere", -(9*60+30)*60)
	for zone, changes := range map[string][]string{
		"America/New_York":    {"2027-03-14 07:00Z", "2027-11-07 06:00Z", "2040-12-31 00:00Z"}, // and the end of a leap year
		"Australia/Lord_Howe": {"2025-04-05 15:00Z", "2025-10-04 15:30Z"},                      // half an hour
		"Antarctica/Troll":    {"2025-03-30 01:00Z", "2025-10-26 01:00Z"},                      // two hours
		"America/Havana":      {"2024-03-10 05:00Z", "2024-11-03 05:00Z"},                      // midnight is skipped, then repeated
		"America/Sao_Paulo":   {"2018-02-18 02:00Z"},                                           // back into the day before
		"Pacific/Apia":        {"2011-12-30 10:00Z"},                                           // a day is skipped
		"Pacific/Kwajalein":   {"1969-09-30 13:00Z"},                                           // 23 hours are repeated
	} {
		loc, err := time.LoadLocation(zone)
		check(t, err)
		for _, text := range changes {
			change := instant(t, text)
			for _, c := range specs {
				s := parse(t, c.spec, loc)
				previous := change.Add(-day)
				highest := reading(previous, loc)
				for now := previous.Add(time.Minute); now.Before(change.Add(2 * day)); now = now.Add(time.Minute) {
					r := reading(now, loc)
					due := c.everyHour && c.matches(r)
					for !c.everyHour && highest.Before(r) {
						highest = highest.Add(time.Minute)
						due = due || c.matches(highest)
					}
					if !due {
						continue
					}
					starts := []time.Time{now.Add(-1).In(loc)}
					for from := previous; from.Before(now); from = from.Add(9*time.Minute + 30*time.Second) {
						starts = append(starts, from.In(elsewhere))
					}
					for _, from := range starts {
						if got := s.Next(from); !got.Equal(now) || got.Location() != from.Location() {
							t.Fatalf("%s, %q: Next(%v) = %v, want %v", zone, s, from, got, now.In(from.Location()))
						}
					}
					previous = now
				}
			}
		}
	}
}

func TestRareDates(t *testing.T) {
	for spec, times := range map[string][]string{
		"TZ=Europe/Berlin 0 0 29 2 *":       {"2096-02-29 00:00+01:00", "2104-02-29 00:00+01:00"},
		"TZ=Europe/Berlin 0 0 29 2 */7":     {"2088-02-29 00:00+01:00", "2128-02-29 00:00+01:00"},
		"TZ=Pacific/Apia 0 12 * * *":        {"2011-12-29 12:00-10:00", "2011-12-31 00:00+14:00", "2011-12-31 12:00+14:00"},
		"TZ=Pacific/Apia @daily":            {"2011-12-29 00:00-10:00", "2011-12-31 00:00+14:00", "2012-01-01 00:00+14:00"},
		"TZ=Australia/Lord_Howe 15 2 * * *": {"2025-10-04 02:15+10:30", "2025-10-05 02:30+11:00", "2025-10-06 02:15+11:00"},
		"TZ=Australia/Lord_Howe @hourly":    {"2025-10-05 01:00+10:30", "2025-10-05 03:00+11:00"},
		"TZ=America/New_York 30 1 * * *":    {"2027-11-07 01:10-05:00", "2027-11-08 01:30-05:00"},
		"TZ=America/New_York 30 2 14 3 *":   {"2026-03-14 02:30-04:00", "2027-03-14 03:00-04:00"},
		"TZ=America/New_York @every 24h":    {"2027-03-13 12:00-05:00", "2027-03-14 13:00-04:00"},
	} {
		s := parse(t, spec, nil)
		for i, want := range times[1:] {
			if got := s.Next(instant(t, times[i])); !got.Equal(instant(t, want)) {
				t.Errorf("%q: Next(%s) = %v, want %s", spec, times[i], got, want)
			}
		}
	}
}
