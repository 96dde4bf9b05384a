use proptest::prelude::*;

use super::addresses::v4;
use crate::policy::{Endpoint, Host, HostPattern};

const NAME: &str = "([a-z0-9_][a-w0-9-]{0,6}\\.){0,3}[g-w]{1,5}";
/// Short runs of what host parsers disagree about.
const TRICKY: &str = "(xn--|0x|::|ffff|%2e|%41|[0-9a-cA.]{1,3}|[-_.:@/\\[\\]ßé。Ａ\u{ad} ]){1,7}";

proptest! {
    #![proptest_config(super::seeded(2000))]

    #[test]
    fn every_spelling_of_a_name_is_that_name(name in NAME) {
        let wide = |c: char| char::from_u32(c as u32 + 0xfee0).unwrap();
        let spellings = [
            name.to_uppercase(),
            format!("{name}."),
            name.replace('.', "。"),
            name.chars().map(wide).collect(),
            name.bytes().map(|byte| format!("%{byte:02x}")).collect(),
            format!("\u{ad}{name}"),
        ];
        for spelling in spellings {
            prop_assert_eq!(Host::parse(&spelling), Ok(Host::Name(name.as_str().into())));
        }
    }

    #[test]
    fn every_spelling_of_an_address_is_that_address(address in v4()) {
        let ([a, b, c, d], bits) = (address.octets(), address.to_bits());
        let spellings = [
            format!("{address}."),
            format!("{bits}"),
            format!("0X{bits:x}"),
            format!("0{a:o}.0x{b:x}.{c}.000{d:o}"),
            format!("{a}.{}", bits & 0xff_ffff),
            format!("::ffff:{address}"),
            format!("[0:0::FFFF:{:x}:{:x}]", bits >> 16, bits & 0xffff),
        ];
        for spelling in spellings {
            prop_assert_eq!(Host::parse_wire(&spelling), Ok(Host::Address(address.into())));
        }
    }

    #[test]
    fn a_host_reads_back_as_itself_and_is_safe_to_print(text in TRICKY, port in 1_u16..) {
        let Ok(host) = Host::parse(&text) else { return Ok(()) };
        let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.' | ':');
        prop_assert!(host.bare().chars().all(is_plain));
        let pattern = HostPattern::parse(&host.to_string()).unwrap();
        prop_assert!(pattern.matches(&host));
        prop_assert_eq!(HostPattern::parse(&pattern.to_string()), Ok(pattern));
        let endpoint = Endpoint { host, port };
        prop_assert_eq!(Endpoint::parse_wire(&endpoint.to_string(), 1), Ok(endpoint));
    }

    #[test]
    fn a_name_off_the_wire_differs_only_in_case_and_a_last_dot(text in TRICKY) {
        if let Ok(Host::Name(name)) = Host::parse_wire(&text) {
            prop_assert!(name.eq_ignore_ascii_case(text.strip_suffix('.').unwrap_or(&text)));
        }
    }
}

#[test]
fn international_names_become_punycode() {
    let cases = [
        ("Straße.example", "xn--strae-oqa.example"),
        ("bu\u{308}cher.example", "xn--bcher-kva.example"),
        ("XN--BCHER-KVA.example", "xn--bcher-kva.example"),
        ("r3---sn.example", "r3---sn.example"),
    ];
    for (text, name) in cases {
        assert_eq!(Host::parse(text), Ok(Host::Name(name.into())));
    }
}

#[test]
fn what_no_host_can_be_called_is_refused() {
    let label = "a".repeat(63);
    let longest = format!("{label}.{label}.{label}.{}", &label[2..]);
    assert!(Host::parse(&longest).is_ok());
    let too_long = [format!("{longest}a"), format!("{label}a.example")];
    let malformed = [
        "",
        ".",
        "a..b",
        "a.b..",
        "a$b",
        "a\u{200d}b",
        "xn--0.example",
        "a.1",
        "1.2.3.256",
        "[::1",
        "fe80::1%eth0",
    ];
    for text in too_long.iter().map(String::as_str).chain(malformed) {
        assert!(Host::parse(text).is_err(), "{text}");
    }
    for text in ["a:0", "a:65536", "a:+80", "a:", "a:http"] {
        assert!(Endpoint::parse_wire(text, 80).is_err(), "{text}");
    }
}

#[test]
fn a_range_is_matched_in_the_spelling_that_hosts_have() {
    let cases = [
        ("::ffff:9.9.9.0/120", "9.9.9.0/24"),
        ("9.9.9.9/24", "9.9.9.0/24"),
        ("127.0.0.0/8", "localhost"),
        ("::1/128", "localhost"),
        ("::/0", "::/0"),
    ];
    for (text, meaning) in cases {
        assert_eq!(HostPattern::parse(text).unwrap().to_string(), meaning);
    }
}
