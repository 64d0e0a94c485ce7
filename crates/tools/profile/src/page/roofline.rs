//! The roofline, as SVG.

use maud::{Markup, html};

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
pub fn chart<'a>(peaks: &Peaks, kernels: impl Iterator<Item = (usize, &'a Kernel)>) -> Markup {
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

    html! {
        h2 { "Roofline of " (peaks.product) }
        svg viewBox="0 0 800 380" role="img" aria-label="Roofline" {
            @for tick in x.ticks() {
                path.grid d=(format!("M{:.1} {TOP}V{BOTTOM}", x.at(tick))) {}
                @let number = if tick < 1.0 { format!("{}", tick as f32) } else { format!("{tick:.0}") };
                (label(x.at(tick), BOTTOM + 16.0, "middle", number))
            }
            @for tick in y.ticks() {
                path.grid d=(format!("M{LEFT} {:.1}H{RIGHT}", y.at(tick))) {}
                @let rate = quantity(tick, "FLOP/s").replace(".00", "").replace(".0", "");
                (label(LEFT - 6.0, y.at(tick) + 4.0, "end", rate))
            }
            @let caption = format!("operations a byte of device memory, at {}", quantity(bandwidth, "B/s"));
            (label((LEFT + RIGHT) / 2.0, 372.0, "middle", caption))
            (roofs(peaks, &x, &y))
            @for &(rank, kernel, intensity, rate) in points.iter().rev() { a href={ "#k" (rank) } {
                title { (kernel.name) (format!(": {intensity:.2} a byte, an estimated ")) (quantity(rate, "FLOP/s")) }
                @let (across, up) = (x.at(intensity), y.at(rate));
                circle cx=(tenths(across)) cy=(tenths(up)) r="9" {}
                text.rank x=(tenths(across)) y=(tenths(up + 4.0)) text-anchor="middle" { (rank) }
            } }
        }
        p.note {
            "Each kernel stands at its modelled traffic and its estimated time. "
            "Those with no floating-point or matrix operations, or no traffic, are left out."
        }
    }
}

/// The slope of the memory's bandwidth, up to each ceiling.
fn roofs(peaks: &Peaks, x: &Axis, y: &Axis) -> Markup {
    let bandwidth = peaks.bytes_per_second;
    let foot = x.least().max(y.least() / bandwidth);
    let (mut label_end, mut above, mut roofs) = (RIGHT, f64::MIN, Vec::new());
    for (name, rate) in &peaks.flops_per_second {
        let (knee, level) = (x.at(rate / bandwidth), y.at(*rate));
        // Ceilings that lie close together get their labels side by side.
        label_end = if level - above < 13.0 { label_end - 170.0 } else { RIGHT };
        above = level;
        roofs.push(html! {
            path.roof d=(format!("M{:.1} {:.1}L{knee:.1} {level:.1}H{RIGHT}", x.at(foot), y.at(foot * bandwidth))) {}
            (label(label_end - 4.0, level - 4.0, "end", format!("{name} {}", quantity(*rate, "FLOP/s"))))
        });
    }
    html! { @for roof in roofs { (roof) } }
}

fn label(x: f64, y: f64, anchor: &str, text: String) -> Markup {
    html! { text x=(tenths(x)) y=(tenths(y)) text-anchor=(anchor) { (text) } }
}

fn tenths(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}
