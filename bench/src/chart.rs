//! Draws the rows that compare enforcer with a peer, as bars with their spread.

use clap::ValueEnum;

use crate::peers::Peer;
use crate::row::{Row, rounded};

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 345;
const PANEL_HEIGHT: usize = 165;
const LABEL_WIDTH: f64 = 120.0;
const BAR_WIDTH: f64 = 160.0;

pub fn svg(rows: &[Row]) -> String {
    let has_peer = |row: &&Row| {
        Peer::value_variants()
            .iter()
            .any(|it| row.median(it.name()).is_some())
    };
    let has_target = |row: &&Row| row.ratios.iter().any(|it| it.met.is_some());
    let rows: Vec<_> = rows.iter().filter(has_peer).filter(has_target).collect();
    let (width, height) = (
        COLUMNS * PANEL_WIDTH,
        rows.len().div_ceil(COLUMNS) * PANEL_HEIGHT,
    );
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12'>\n\
         <title>enforcer beside other proxies</title>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    for (index, row) in rows.into_iter().enumerate() {
        let (x, y) = (
            index % COLUMNS * PANEL_WIDTH,
            index / COLUMNS * PANEL_HEIGHT,
        );
        svg += &format!("<g transform='translate({x} {y})'>\n{}</g>\n", panel(row));
    }
    svg + "</svg>\n"
}

fn panel(row: &Row) -> String {
    let better = if ["a second", "MB/s"].contains(&row.unit) {
        "more"
    } else {
        "less"
    };
    let mut panel = format!(
        "<text x='8' y='18' font-weight='bold'>{}</text>\n\
         <text x='8' y='33' fill='#555'>{}; {better} is better</text>\n",
        row.name, row.unit
    );
    let longest = row
        .figures
        .iter()
        .map(|it| it.most)
        .fold(f64::MIN_POSITIVE, f64::max);
    let length = |value: f64| value.max(0.0) / longest * BAR_WIDTH;
    for (index, figure) in row.figures.iter().enumerate() {
        let top = 42 + index * 19;
        let (middle, baseline) = (top + 7, top + 11);
        let fill = if figure.side == "enforcer" {
            "#1f6feb"
        } else {
            "#b6bec8"
        };
        let [least, most] = [figure.least, figure.most].map(|it| LABEL_WIDTH + length(it));
        panel += &format!(
            "<text x='8' y='{baseline}'>{}</text>\
             <rect x='{LABEL_WIDTH}' y='{top}' width='{:.1}' height='14' fill='{fill}'/>\
             <path d='M{least:.1} {middle}H{most:.1}' stroke='black'/>\
             <text x='{:.1}' y='{baseline}'>{}</text>\n",
            figure.side,
            length(figure.median),
            most + 5.0,
            rounded(figure.median),
        );
    }
    panel
}
