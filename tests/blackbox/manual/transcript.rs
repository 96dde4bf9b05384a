//! Commands after `$ `, each with what it prints.

use lab::Lab;

/// Runs each command, and requires all of its output. In a transcript, `…` stands for any text.
pub fn replay(lab: &Lab, transcript: &str) {
    let transcript = transcript.strip_prefix("$ ").expect("a command first");
    for exchange in transcript.split("\n$ ") {
        let mut lines = exchange.lines();
        let mut command = lines.next().unwrap().to_owned();
        while command.ends_with('\\') || command.matches('\'').count() % 2 == 1 {
            command = format!("{command}\n{}", lines.next().expect("the command's end"));
        }
        let shown: Vec<_> = lines.collect();
        let printed = lab.run(&["bash", "-c", &format!("exec 2>&1\n{command}")]);
        assert!(
            fits(&steady(&shown.join("\n")), &steady(&printed.stdout)),
            "the manual shows\n$ {exchange}\nbut it prints\n{}",
            printed.stdout
        );
    }
}

/// Without the times, ids and hashes that differ from run to run.
fn steady(text: &str) -> String {
    let is_part = |c: char| c.is_ascii_hexdigit() || "TZ:-".contains(c);
    let mut steady = String::new();
    for piece in text.trim_end().split_inclusive(|c| !is_part(c)) {
        let word = piece.trim_end_matches(|c| !is_part(c));
        let varies = word.len() >= 8 && word.contains(|c: char| c.is_ascii_digit());
        steady += if varies { "#" } else { word };
        steady += &piece[word.len()..];
    }
    steady
}

fn fits(shown: &str, printed: &str) -> bool {
    let Some((head, tail)) = shown.split_once('…') else {
        return shown == printed;
    };
    printed.strip_prefix(head).is_some_and(|rest| {
        let mut starts = (0..=rest.len()).filter_map(|at| rest.get(at..));
        starts.any(|rest| fits(tail, rest))
    })
}
