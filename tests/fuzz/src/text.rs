//! Hosts, URLs, paths, policy files, shell lines and the mount table.

use std::os::unix::ffi::OsStrExt;

use enforcer::audit::DecisionRecord;
use enforcer::config::{Config, Source, Variables};
use enforcer::policy::{
    Call, Endpoint, Engine, Exec, Host, HostPattern, PathPatterns, Request, is_unprintable,
};
use enforcer::sandbox::files::parse_mount_table;
use http::Method;

use crate::{ENGINE, in_a_new_session};

pub fn host(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(host) = Host::parse(&text) {
        assert_eq!(Host::parse_wire(&host.to_string()), Ok(host));
    }
    if let Ok(endpoint) = Endpoint::parse_wire(&text, 443) {
        if let Host::Name(name) = &endpoint.host {
            assert!(text.to_ascii_lowercase().starts_with(&**name));
        }
        assert_eq!(Endpoint::parse_wire(&endpoint.to_string(), 1), Ok(endpoint));
    }
    if let Ok(pattern) = HostPattern::parse(&text) {
        assert_eq!(HostPattern::parse(&pattern.to_string()), Ok(pattern));
    }
}

fn decide_and_describe(engine: &Engine, call: &Call) {
    let ruling = in_a_new_session(|situation| engine.decide(call, situation));
    DecisionRecord::new(engine.scanner(), call, None, ruling.decision());
}

pub fn url(input: &[u8]) {
    let Ok(request) = Request::to_url(Method::GET, &String::from_utf8_lossy(input)) else {
        return;
    };
    let again = Request::to_url(Method::GET, &request.url()).unwrap();
    assert_eq!(again.endpoint, request.endpoint);
    assert_eq!(again.target, request.target);
    decide_and_describe(&ENGINE, &Call::Request(request));
}

/// A pattern and a path, a line each.
pub fn path(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (pattern, path) = text.split_once('\n').unwrap_or(("/a/**", &text));
    let compile = |broad| PathPatterns::new(vec![pattern.to_owned()], broad);
    if let Ok(patterns) = compile(false)
        && patterns.must_match(path)
    {
        assert!(patterns.may_match(path));
        assert!(!path.split(['/', '\\']).any(|part| part == ".."));
    }
    if let Ok(patterns) = compile(true) {
        patterns.may_match(path);
    }
}

pub fn policy(input: &[u8]) {
    let config = Config {
        variables: Variables {
            home: "/nowhere".into(),
            ..Variables::default()
        },
        ..Config::of([Source::new("policy.toml", String::from_utf8_lossy(input))])
    };
    match config.compile() {
        Ok(policy) => {
            let engine = Engine::new(policy);
            let request = Request::to_url(Method::GET, "https://b.a.example/a").unwrap();
            decide_and_describe(&engine, &Call::Request(request));
            decide_and_describe(&engine, &Call::Socket("/nowhere/a/b.sock".into()));
        }
        Err(error) => assert!(
            !error
                .to_string()
                .contains(|c| c != '\n' && is_unprintable(c))
        ),
    }
}

/// As a whole table, and as a mount point that is written the way the kernel does it.
pub fn mounts(input: &[u8]) {
    let _ = parse_mount_table(input);
    let escape = |&byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![byte],
    };
    let escaped: Vec<u8> = input.iter().flat_map(escape).collect();
    let line = [b"2 1 0:9 / /", &*escaped, b" rw shared:1 - proc none rw\n"].concat();
    let table = parse_mount_table(&line).unwrap();
    assert_eq!((table.len(), &*table[0].fs_type), (1, "proc"));
    assert_eq!(&table[0].mount_point.as_os_str().as_bytes()[1..], input);
}

pub fn shell(input: &[u8]) {
    let argv = ["sh", "-c", &String::from_utf8_lossy(input)].map(str::to_owned);
    let exec = Exec {
        program: "/usr/bin/dash".into(),
        argv: argv.into(),
        cwd: "/nowhere".into(),
    };
    for shown in ENGINE.commands_shown(&exec) {
        exec.runs(&shown);
    }
    let call = Call::Exec(exec);
    assert!(!call.to_string().contains(is_unprintable));
    decide_and_describe(&ENGINE, &call);
}
