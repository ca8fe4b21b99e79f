// Package cron turns a crontab line into a schedule for a dsync Job.
//
// A time of day that the clocks skip runs once, right after the gap. One that they repeat
// runs once, the first time. A schedule for every hour keeps its pace through both.
//
// The package has no zone data of its own. A program that may run on a machine without
// zone files should import [time/tzdata].
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	syntax "github.com/netresearch/go-cron"
)

// searchYears exceeds the longest wait for any date: 40 years, for 29 February on one day
// of the week.
const searchYears = 50

// The options after Descriptor give days and steps the meaning that they have in a crontab.
var parser = syntax.MustNewParser(syntax.Minute | syntax.Hour | syntax.Dom | syntax.Month | syntax.Dow | syntax.Descriptor |
	syntax.DowOrDom | syntax.StepWildcard | syntax.LenientSteps | syntax.DowStepToSaturday).WithMaxSearchYears(searchYears)

var fields = [...]struct{ name, values string }{
	{"minute", "0 to 59"},
	{"hour", "0 to 23"},
	{"day of the month", "1 to 31"},
	{"month", "1 to 12 or jan to dec"},
	{"day of the week", "0 to 7 or sun to sat"},
}

// typo matches mistakes that the parser accepts: an empty item in a list, and a range that
// starts with a star.
var typo = regexp.MustCompile(`(^|,)(,|$)|[*?]-`)

// Parse returns the schedule for spec, which has one of these forms:
//
//	30 2 * * mon-fri    minute, hour, day of the month, month and day of the week
//	@daily              also @hourly, @midnight, @weekly, @monthly, @yearly and @annually
//	@every 90s          a [time.ParseDuration] interval of at least one second
//
// Times of day are in loc, or in UTC if loc is nil. A prefix such as CRON_TZ=Europe/Berlin
// or TZ=Europe/Berlin overrides loc. Case matters only in the name of a zone other than
// UTC, and any white space may surround the fields.
//
// Parse refuses a spec that is never due, such as one for 30 February.
func Parse(spec string, loc *time.Location) (*Schedule, error) {
	words := strings.Fields(spec)
	s := &Schedule{spec: strings.Join(words, " "), loc: cmp.Or(loc, time.UTC)}
	if err := s.parse(words); err != nil {
		return nil, fmt.Errorf("dsync: cron spec %.100q: %w", s.spec, err)
	}
	return s, nil
}

func (s *Schedule) parse(words []string) (err error) {
	if len(words) > 0 {
		if name, zone, ok := strings.Cut(words[0], "="); ok && (strings.EqualFold(name, "CRON_TZ") || strings.EqualFold(name, "TZ")) {
			if s.loc, err = loadZone(zone); err != nil {
				return err
			}
			words = words[1:]
		}
	}
	line := strings.ToLower(strings.Join(words, " "))
	switch first, rest, _ := strings.Cut(line, " "); {
	case first == "@every":
		if s.every, err = time.ParseDuration(rest); err != nil || s.every < time.Second {
			return errors.New("@every needs an interval of at least one second, such as 90s, 1h30m or 24h")
		}
		return nil
	case first == "@reboot":
		return errors.New("@reboot is not supported, because a fleet does not start at one time")
	case !strings.HasPrefix(first, "@"):
		if err := checkFields(strings.Fields(line)); err != nil {
			return err
		}
	}
	parsed, err := parser.Parse(line)
	calendar, ok := parsed.(*syntax.SpecSchedule)
	switch {
	case !ok && strings.HasPrefix(line, "@"):
		return errors.New("unknown shorthand: use @hourly, @daily, @midnight, @weekly, @monthly, @yearly, @annually or @every 90s")
	case !ok:
		return err
	}
	calendar.Location = time.UTC
	if calendar.Next(time.Unix(0, 0)).IsZero() {
		return errors.New("it is never due, because none of its months has such a day")
	}
	s.calendar = calendar
	return nil
}

func loadZone(name string) (*time.Location, error) {
	if n := len(name); n >= 2 && name[0] == name[n-1] && (name[0] == '"' || name[0] == '\'') {
		name = name[1 : n-1]
	}
	if name == "" {
		return nil, errors.New("the time zone is empty: use a name such as Europe/Berlin")
	}
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	loc, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("%w: use a name such as Europe/Berlin, and import time/tzdata if the machine has no zone files", err)
	}
	return loc, nil
}

// checkFields parses each field alone, because the parser's errors do not name the field.
func checkFields(words []string) error {
	if len(words) != len(fields) {
		hint := ""
		if len(words) > len(fields) {
			hint = ", with no seconds, year or command"
		}
		return fmt.Errorf("it needs 5 fields and has %d: give the minute, hour, day of the month, month and day of the week%s", len(words), hint)
	}
	for i, f := range fields {
		alone := strings.Repeat("* ", i) + words[i] + strings.Repeat(" *", len(fields)-1-i)
		if _, err := parser.Parse(alone); err != nil || typo.MatchString(words[i]) {
			return fmt.Errorf("the %s is %.40q: use * or %s, with lists (1,3), ranges (1-5) or steps (*/2)", f.name, words[i], f.values)
		}
	}
	return nil
}
