package cron_test

import (
	"strings"
	"testing"
	"time"

	"github.com/dsync-go/dsync/cron"
)

// accepted holds specs, and their first due times in UTC after Friday 1 January 2027 begins.
var accepted = map[string]string{
	"30 2 * * *":                      "Jan 1 02:30, Jan 2 02:30",
	" 30\t2  * * *\r\n":               "Jan 1 02:30, Jan 2 02:30",
	"05,10-30/20 09 * * ?":            "Jan 1 09:05, Jan 1 09:10, Jan 1 09:30, Jan 2 09:05",
	"*/60 * * * *":                    "Jan 1 01:00, Jan 1 02:00",
	"0 22-1 * * *":                    "Jan 1 01:00, Jan 1 22:00, Jan 1 23:00, Jan 2 00:00",
	"0 0 * * 7":                       "Jan 3 00:00, Jan 10 00:00",
	"0 0 * * 5-7":                     "Jan 2 00:00, Jan 3 00:00, Jan 8 00:00",
	"0 0 * * 1/2":                     "Jan 4 00:00, Jan 6 00:00, Jan 8 00:00, Jan 11 00:00",
	"0 0 * FEB Sat-SUN":               "Feb 6 00:00, Feb 7 00:00, Feb 13 00:00",
	"0 0 5 * mon":                     "Jan 4 00:00, Jan 5 00:00, Jan 11 00:00",
	"0 0 */2 * mon":                   "Jan 11 00:00, Jan 25 00:00",
	"0 0 30 2 mon":                    "Feb 1 00:00",
	"@Hourly\n":                       "Jan 1 01:00, Jan 1 02:00",
	"@weekly":                         "Jan 3 00:00, Jan 10 00:00",
	"@MONTHLY":                        "Feb 1 00:00, Mar 1 00:00",
	"@EVERY\t90S\r":                   "Jan 1 00:01, Jan 1 00:03",
	"CRON_TZ=Asia/Tokyo\t@daily":      "Jan 1 15:00",
	"TZ=utc @daily":                   "Jan 2 00:00",
	`TZ="Asia/Tokyo" 0 0 * * *`:       "Jan 1 15:00",
	" cron_tz='Asia/Tokyo'\n@daily\n": "Jan 1 15:00",
}

// refused holds specs, and a part of the error for each.
var refused = map[string]string{
	"":                          "has 0",
	"TZ=UTC":                    "has 0",
	"* * * *":                   "has 4",
	"0 30 2 * * *":              "has 6",
	"60 * * * *":                `the minute is "60"`,
	", * * * *":                 `the minute is ","`,
	"*/0 * * * *":               `the minute is "*/0"`,
	"0 24 * * *":                `the hour is "24"`,
	"0 *-5 * * *":               `the hour is "*-5"`,
	"0 0 L * *":                 "the day of the month is",
	"0 0 * 13 *":                `the month is "13"`,
	"0 0 * * 8":                 `the day of the week is "8"`,
	"0 0 30 2 *":                "never due",
	"0 0 31 apr,jun */2":        "never due",
	"@reboot":                   "@reboot is not supported",
	"@manual":                   "unknown shorthand",
	"@daily backup":             "unknown shorthand",
	"@every":                    "at least one second",
	"@every 1d":                 "such as 90s",
	"@every 999ms":              "at least one second",
	"CRON_TZ=Mars/Base @hourly": "unknown time zone Mars/Base",
	`TZ="" @hourly`:             "time zone is empty",
}

func TestAcceptedSpecs(t *testing.T) {
	for spec, times := range accepted {
		s, due := parse(t, spec, nil), instant(t, "2027-01-01 00:00Z")
		for want := range strings.SplitSeq(times, ", ") {
			if due = s.Next(due); due.Format("Jan 2 15:04") != want {
				t.Errorf("%q is due at %v, want %s", spec, due, want)
			}
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for spec, want := range refused {
		if _, err := cron.Parse(spec, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", spec, err, want)
		}
	}
}

func TestStringAndLocation(t *testing.T) {
	office := time.FixedZone("office", 3600)
	for want, s := range map[string]*cron.Schedule{
		"0 9 * * Mon in UTC":                 parse(t, " 0\t9 * * Mon\n", nil),
		"@every 1m in office":                parse(t, "@every 1m", office),
		"TZ=Asia/Tokyo @daily in Asia/Tokyo": parse(t, "TZ=Asia/Tokyo @daily", office),
	} {
		if got := s.String() + " in " + s.Location().String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, specs := range []map[string]string{accepted, refused} {
		for spec := range specs {
			f.Add(spec, uint32(1_800_000_000))
		}
	}
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, spec string, seconds uint32) {
		s, err := cron.Parse(spec, berlin)
		if err != nil {
			return
		}
		from := time.Unix(int64(seconds), 0)
		due := s.Next(from)
		if !due.After(from) {
			t.Fatalf("%q: Next(%v) = %v", spec, from, due)
		}
		if again := parse(t, s.String(), berlin).Next(from); !again.Equal(due) {
			t.Fatalf("%q is due at %v, but its String is due at %v", spec, due, again)
		}
	})
}
