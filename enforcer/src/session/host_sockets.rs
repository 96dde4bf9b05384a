//! What listens on the host, to tell a refusal of ours from a server that is simply not there.

use std::fs::File;
use std::io::{BufRead, BufReader};

fn table(path: &str) -> impl Iterator<Item = String> {
    let rows = File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').skip(1));
    rows.map_while(Result::ok)
        .map(|row| String::from_utf8_lossy(&row).into_owned())
}

pub fn listening_ports() -> Vec<u16> {
    const LISTEN: &str = "0A";
    let port_if_listening = |row: String| {
        let fields: Vec<&str> = row.split_whitespace().take(4).collect();
        let [_, local, _, LISTEN] = fields[..] else {
            return None;
        };
        u16::from_str_radix(local.rsplit(':').next()?, 16).ok()
    };
    // The kernel lists listeners first.
    ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .flat_map(|path| table(path).map_while(port_if_listening))
        .collect()
}

pub fn has_abstract(name: &str) -> bool {
    let shown = format!(" @{}", name.replace('\0', "@"));
    table("/proc/net/unix").any(|row| row.ends_with(&shown))
}
