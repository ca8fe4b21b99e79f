package main

import (
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	vgdraw "gonum.org/v1/plot/vg/draw"
)

// draw charts each cell's ratio, on a logarithmic scale, with its goal.
func draw(path string, cells []cell) error {
	var names []string
	var ratios plotter.Values
	var goals plotter.XYs
	for _, c := range slices.Backward(cells) {
		if own, rival, ok := c.compare(); ok {
			ratio := own.median(rate) / rival.median(rate)
			goals = append(goals, plotter.XY{X: math.Log2(c.store.goals[c.workload.name].ratio), Y: float64(len(names))})
			names, ratios = append(names, fmt.Sprintf("%s %s: %.2f× %s", c.store.name, c.workload.name, ratio, rival.name)), append(ratios, math.Log2(ratio))
		}
	}
	bars, err := plotter.NewBarChart(ratios, vg.Points(12))
	if err != nil {
		return err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width = true, color.RGBA{R: 70, G: 130, B: 180, A: 255}, 0
	marks, err := plotter.NewScatter(goals)
	if err != nil {
		return err
	}
	marks.Shape = vgdraw.CircleGlyph{}

	p := plot.New()
	p.Title.Text, p.X.Label.Text = "dsync's throughput over its peer's", "ratio of medians; a dot marks the goal"
	var ticks plot.ConstantTicks
	for power := -3.0; power <= 8; power++ {
		ticks = append(ticks, plot.Tick{Value: power, Label: fmt.Sprint(math.Exp2(power), "×")})
	}
	p.X.Tick.Marker = ticks
	p.Add(plotter.NewGrid(), bars, marks)
	p.NominalY(names...)
	return p.Save(8*vg.Inch, 5*vg.Inch, path)
}
