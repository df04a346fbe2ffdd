//! The chart in docs/performance.md: median times as bars, each group on a linear scale of its own.

use crate::measure::Timing;
use crate::report::median_ns;

const WIDTH: usize = 760;
const LABELS: usize = 270;
const LONGEST_BAR: f64 = 410.0;
const ROW: usize = 24;

const OURS: &str = "#1f6feb";
const OTHER: &str = "#8c959f";

/// A workload, its label and its colour.
type Bar = (&'static str, &'static str, &'static str);

const GROUPS: [(&str, &[Bar]); 3] = [
    (
        "A tool call",
        &[
            ("sealed", "runfence decides, completes and logs", OURS),
            ("decide", "runfence only decides", OURS),
            ("regorus", "regorus only decides", OTHER),
            ("cedar", "Cedar only decides", OTHER),
        ],
    ),
    ("A credential", &[("credential", "runfence", OURS), ("jwt", "jsonwebtoken", OTHER)]),
    (
        "An approval on 1 KiB of JSON",
        &[("approval", "runfence's binder", OURS), ("approval_floor", "serde_json and one HMAC", OTHER)],
    ),
];

pub fn svg(timings: &[Timing]) -> String {
    let (mut body, mut y) = (Vec::new(), ROW);
    for (title, bars) in GROUPS {
        body.push(format!(r#"<text x="12" y="{y}" font-weight="bold">{title}</text>"#));
        let longest = bars.iter().map(|(name, ..)| median_ns(timings, name)).fold(0.0, f64::max);
        for (name, label, colour) in bars {
            y += ROW;
            let time = median_ns(timings, name);
            let (top, length) = (y - 13, (LONGEST_BAR * time / longest).round() as usize);
            body.extend([
                format!(r#"<text x="{}" y="{y}" text-anchor="end">{label}</text>"#, LABELS - 8),
                format!(r#"<rect x="{LABELS}" y="{top}" width="{length}" height="17" fill="{colour}"/>"#),
                format!(r#"<text x="{}" y="{y}">{:.2} µs</text>"#, LABELS + length + 6, time / 1000.0),
            ]);
        }
        y += ROW * 3 / 2;
    }
    let caption = "Median times; shorter is faster. Each group has its own scale.";
    let (body, height) = (body.join("\n"), y + ROW / 2);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>{caption}</title>
<rect width="100%" height="100%" fill="#fff"/>
{body}
<text x="12" y="{y}" fill="#59636e">{caption}</text>
</svg>
"##
    )
}
