//! Figures as small pictures. Their shapes carry the meaning, so they need no colour.

use super::Line;
use crate::cards::Tone;

const GAUGE: i128 = 12;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// How much of `allowed` is `used`, and by how much it is exceeded.
pub fn gauge(used: i64, allowed: i64) -> Line {
    let scale = i128::from(used.max(allowed).max(1));
    let share = |part: i64| usize::try_from(i128::from(part) * GAUGE / scale).unwrap_or(0);
    let within = share(used.min(allowed));
    let rest = share(used.max(allowed)).saturating_sub(within);
    let rest = match used > allowed {
        true => Tone::Danger.of("▒".repeat(rest)),
        false => Tone::Border.of("·".repeat(rest)),
    };
    Tone::Good.of("█".repeat(within)) + rest
}

/// One bar a value. Zero is a dot, so that it cannot be taken for a little.
pub fn sparkline(values: &[u64]) -> Line {
    let top = u128::from(values.iter().copied().max().unwrap_or(0));
    let bar = |value: &u64| match u128::from(*value) {
        0 => Tone::Border.of("·"),
        value => Tone::Fact.of(BARS[usize::try_from(value * 7 / top).unwrap_or(7)]),
    };
    Line::join(values.iter().map(bar), "")
}

/// `part` of `whole`. Anything above zero shows.
pub fn bar(part: u64, whole: u64, tone: Tone) -> Line {
    const WIDTH: u128 = 28;
    let filled = (u128::from(part) * WIDTH).div_ceil(u128::from(whole.max(1))).min(WIDTH) as usize;
    tone.of("█".repeat(filled)) + Tone::Border.of("·".repeat(WIDTH as usize - filled))
}
