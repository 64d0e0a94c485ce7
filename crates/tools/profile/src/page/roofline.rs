//! The roofline, as SVG.

use super::html::{Text, put};
use crate::Peaks;
use crate::profile::Kernel;
use crate::units::quantity;

/// The plot's edges within the picture.
const LEFT: f64 = 100.0;
const RIGHT: f64 = 780.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 334.0;

/// A logarithmic axis over whole powers of ten.
struct Axis {
    powers: [i32; 2],
    ends: [f64; 2],
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64>, ends: [f64; 2]) -> Axis {
        let powers = values.map(f64::log10).fold([i32::MAX, i32::MIN], |[least, most], power| {
            [least.min((power - 0.1).floor() as i32), most.max((power + 0.1).ceil() as i32)]
        });
        Axis { powers, ends }
    }

    fn at(&self, value: f64) -> f64 {
        let ([least, most], [start, end]) = (self.powers.map(f64::from), self.ends);
        start + (end - start) * (value.log10() - least) / (most - least)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.powers[0]..=self.powers[1]).map(|power| 10f64.powi(power))
    }

    fn least(&self) -> f64 {
        10f64.powi(self.powers[0])
    }
}

/// Each kernel comes with its number on the page.
pub fn write<'a>(out: &mut String, peaks: &Peaks, kernels: impl Iterator<Item = (usize, &'a Kernel)>) {
    let points = kernels.filter_map(|(rank, kernel)| {
        let (flops, bytes) = (kernel.counters.flops.total() as f64, kernel.counters.memory_bytes as f64);
        (flops > 0.0 && bytes > 0.0).then(|| (rank, kernel, flops / bytes, flops / kernel.counters.estimate.seconds))
    });
    let (points, bandwidth): (Vec<_>, _) = (points.collect(), peaks.bytes_per_second);
    let ceilings = || peaks.flops_per_second.iter().map(|(_, rate)| *rate);
    let intensities = points.iter().map(|point| point.2).chain(ceilings().map(|rate| 10.0 * rate / bandwidth));
    let x = Axis::covering(intensities.chain([0.2]), [LEFT, RIGHT]);
    let y =
        Axis::covering(points.iter().map(|point| point.3).chain(ceilings()).chain([0.2 * bandwidth]), [BOTTOM, TOP]);

    put!(out, "<h2>Roofline of {}</h2>\n", Text(&peaks.product));
    out.push_str("<svg viewBox=\"0 0 800 380\" role=img aria-label=Roofline>");
    for tick in x.ticks() {
        let (at, label) = (x.at(tick), if tick < 1.0 { format!("{}", tick as f32) } else { format!("{tick:.0}") });
        put!(out, "<path class=grid d=\"M{at:.1} {TOP}V{BOTTOM}\"/>");
        put!(out, "<text x={at:.1} y={} text-anchor=middle>{label}</text>", BOTTOM + 16.0);
    }
    for tick in y.ticks() {
        let (at, label) = (y.at(tick), quantity(tick, "FLOP/s").replace(".00", "").replace(".0", ""));
        put!(out, "<path class=grid d=\"M{LEFT} {at:.1}H{RIGHT}\"/>");
        put!(out, "<text x={} y={:.1} text-anchor=end>{label}</text>", LEFT - 6.0, at + 4.0);
    }
    let (middle, slope) = ((LEFT + RIGHT) / 2.0, quantity(bandwidth, "B/s"));
    put!(out, "<text x={middle} y=372 text-anchor=middle>operations a byte of device memory, at {slope}</text>");

    let foot = x.least().max(y.least() / bandwidth);
    let mut label_end = RIGHT;
    let mut above = f64::MIN;
    for (name, rate) in &peaks.flops_per_second {
        let (start, knee, level) = ((x.at(foot), y.at(foot * bandwidth)), x.at(rate / bandwidth), y.at(*rate));
        put!(out, "<path class=roof d=\"M{:.1} {:.1}L{knee:.1} {level:.1}H{RIGHT}\"/>", start.0, start.1);
        // Ceilings that lie close together get their labels side by side.
        label_end = if level - above < 13.0 { label_end - 170.0 } else { RIGHT };
        above = level;
        let label = format!("{name} {}", quantity(*rate, "FLOP/s"));
        put!(out, "<text x={} y={:.1} text-anchor=end>{}</text>", label_end - 4.0, level - 4.0, Text(&label));
    }
    for &(rank, kernel, intensity, rate) in points.iter().rev() {
        let (across, up, rate) = (x.at(intensity), y.at(rate), quantity(rate, "FLOP/s"));
        put!(out, "<a href=#k{rank}><title>{}: {intensity:.2} a byte, an estimated {rate}</title>", Text(&kernel.name));
        put!(out, "<circle cx={across:.1} cy={up:.1} r=9></circle>");
        put!(out, "<text class=rank x={across:.1} y={:.1} text-anchor=middle>{rank}</text></a>", up + 4.0);
    }
    out.push_str("</svg>\n<p class=note>Each kernel stands at its modelled traffic and its estimated time. ");
    out.push_str("Those with no floating-point or matrix operations, or no traffic, are left out.</p>\n");
}
