package main

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A duration is a flag that takes Go's durations, and also "1d" or "5 minutes".
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return brief(time.Duration(*d))
}

func (d *duration) Set(text string) error {
	parsed, err := parseDuration(text)
	*d = duration(parsed)
	return err
}

// An integer is a flag that takes a whole number, and says so if it gets anything else.
type integer int

func (n *integer) Type() string { return "int" }

func (n *integer) String() string { return strconv.Itoa(int(*n)) }

func (n *integer) Set(text string) error {
	parsed, err := strconv.ParseInt(text, 0, 0)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return errors.New("the number is out of range")
	case err != nil:
		return errors.New("it must be a whole number, such as 3")
	}
	*n = integer(parsed)
	return nil
}

// A pace is the value of --rate: n in each per.
type pace struct {
	n   int
	per time.Duration
}

func (p *pace) Type() string { return "rate" }

func (p *pace) String() string {
	if p.n == 0 {
		return ""
	}
	return strconv.Itoa(p.n) + "/" + brief(p.per)
}

var paceForm = regexp.MustCompile(`(?i)^\s*(\S+?)\s*(?:/|\sper\s)\s*(\S.*)$`)

func (p *pace) Set(text string) (err error) {
	parts := paceForm.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("a rate is a count and a period, such as 100/1m, 10/s or 5/hour")
	}
	if p.n, err = strconv.Atoi(parts[1]); err != nil || p.n < 1 {
		return errors.New("the count must be a whole number from 1 up, in digits only; for 0.5/s write 1/2s")
	}
	period := parts[2]
	if !strings.ContainsAny(period[:1], "0123456789.+-") {
		period = "1" + period
	}
	if p.per, err = parseDuration(period); err == nil && p.per <= 0 {
		return errors.New("the period must be positive")
	}
	return err
}

const day = 24 * time.Hour

var (
	durationPart = regexp.MustCompile(`^\s*([0-9.]+)\s*(\pL+)\s*`)
	units        = map[string]time.Duration{
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

func parseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(strings.TrimSpace(text)); err == nil {
		return d, nil
	}
	var total float64
	for more := true; more; more = text != "" {
		part := durationPart.FindStringSubmatch(text)
		if part == nil {
			return 0, errors.New("a time is a number and a unit, such as 30s, 5m, 1h30m or 2d")
		}
		name := strings.ToLower(part[2])
		unit := cmp.Or(units[name], units[strings.TrimSuffix(name, "s")])
		count, err := strconv.ParseFloat(part[1], 64)
		switch total += count * float64(unit); {
		case part[2] == "M":
			return 0, errors.New("the unit M could be minutes or months: write m, or 30d")
		case unit == 0:
			return 0, errors.New("the unit must be ms, s, m, h, d or w")
		case err != nil:
			return 0, errors.New(part[1] + " is not a number")
		case total > float64(100*365*day):
			return 0, errors.New("the time is over a hundred years")
		}
		text = text[len(part[0]):]
	}
	return time.Duration(total), nil
}

// brief writes 1m for 1m0s, and 1h for 1h0m0s.
func brief(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
