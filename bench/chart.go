package main

import (
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// draw charts each cell's ratio on a logarithmic scale, with a bar for each network.
func draw(path string, cells []cell) error {
	var titles []string
	for _, c := range slices.Backward(cells) {
		titles = append(titles, c.title())
	}
	titles = slices.Compact(titles)

	p := plot.New()
	p.Title.Text, p.X.Label.Text = "dsync's throughput over its peer's", "ratio of medians"
	p.Add(plotter.NewGrid())
	for _, series := range []struct {
		distant bool
		offset  vg.Length
		color   color.RGBA
	}{
		{false, 4, color.RGBA{R: 70, G: 130, B: 180, A: 255}},
		{true, -4, color.RGBA{R: 230, G: 160, B: 60, A: 255}},
	} {
		powers := make(plotter.Values, len(titles))
		for _, c := range cells {
			// A lock that made no call in time has no ratio to draw.
			if m, ok := c.compare(); ok && c.distant == series.distant && m.ratio() > 0 && !math.IsInf(m.ratio(), 0) {
				powers[slices.Index(titles, c.title())] = math.Log2(m.ratio())
			}
		}
		bars, err := plotter.NewBarChart(powers, 8)
		if err != nil {
			return err
		}
		bars.Horizontal, bars.Offset, bars.Color, bars.LineStyle.Width = true, series.offset, series.color, 0
		p.Add(bars)
		p.Legend.Add(cell{distant: series.distant}.network(), bars)
	}
	var ticks plot.ConstantTicks
	for power := -3.0; power <= 10; power++ {
		ticks = append(ticks, plot.Tick{Value: power, Label: fmt.Sprint(math.Exp2(power), "×")})
	}
	p.X.Tick.Marker, p.X.Min, p.X.Max, p.Legend.Top = ticks, min(p.X.Min, -1), p.X.Max+1, true
	p.NominalY(titles...)
	p.Y.Min, p.Y.Max = -0.5, float64(len(titles))-0.5
	return p.Save(8*vg.Inch, 6*vg.Inch, path)
}
