//! After `policy init`, package managers download with no denial and cannot publish.

use lab::address::{METADATA_V4, PRIVATE_V4};
use lab::{Lab, Output, Run};

pub(super) const USER_POLICY: &str = "/home/dev/.config/enforcer/policy.toml";

/// A lab with just these managers, and none of the machine's settings for them.
pub fn lab_with(managers: &[&str]) -> Option<Lab> {
    if !managers.iter().all(|it| *it == "cargo" || lab::require(it)) {
        return None;
    }
    let lab = Lab::start();
    let mut script = String::from(
        "rm -rf /etc/pip.conf /etc/xdg/pip /etc/uv /etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc \
         /etc/apt/sources.list* /etc/apt/auth.conf* /etc/apt/apt.conf*",
    );
    for program in ["npm", "pip", "pip3", "uv", "cargo", "go", "mvn", "apt-get"] {
        if !managers.contains(&program) {
            script += &format!(" /usr/bin/{program} /usr/local/bin/{program}");
        }
    }
    lab.root_sh(&script).success();
    if managers.contains(&"cargo") {
        lab.expose_cargo();
    }
    Some(lab)
}

pub(super) fn init(lab: &Lab) -> Output {
    let output = lab.run(&["enforcer", "policy", "init"]);
    output.success();
    output
}

/// The hosts that the user's policy names, each once, in order.
pub(super) fn hosts(lab: &Lab) -> Vec<String> {
    let policy = lab.read(USER_POLICY);
    let hosts = policy
        .lines()
        .filter_map(|line| line.strip_prefix("host = "));
    let mut hosts: Vec<_> = hosts.map(|it| it.trim_matches('"').to_owned()).collect();
    hosts.dedup();
    hosts
}

#[track_caller]
fn assert_no_denial(run: &Run) -> &str {
    let denied = run
        .audit
        .requests()
        .into_iter()
        .filter(|it| it.verdict == "deny");
    assert_eq!(denied.count(), 0, "{run:?}");
    assert!(run.audit.events("containment").is_empty(), "{run:?}");
    assert!(run.stderr.contains(" allowed, 0 denied"), "{run:?}");
    run.success()
}

#[track_caller]
fn assert_verdict(lab: &Lab, call: &str, allowed: bool) {
    let checked = lab.run(&["enforcer", "check", call]);
    assert_eq!(checked.code(), i32::from(!allowed), "{call}\n{checked:?}");
}

/// Each example that `policy init` wrote gets its verdict.
#[track_caller]
pub(super) fn assert_examples_hold(lab: &Lab) {
    let policy = lab.read(USER_POLICY);
    let examples = policy
        .lines()
        .filter_map(|line| line.strip_prefix("examples.")?.split_once(" = "));
    let mut allowed = 0;
    for (verdict, call) in examples {
        assert_verdict(
            lab,
            call.trim_matches(['[', ']']).trim_matches('"'),
            verdict == "allow",
        );
        allowed += usize::from(verdict == "allow");
    }
    assert_eq!(allowed, policy.matches("[[allow]]").count(), "{policy}");
}

#[test]
fn npm_installs_a_scoped_package_and_cannot_publish() {
    let Some(lab) = lab_with(&["npm"]) else {
        return;
    };
    lab.dns.set("npm.corp.example", &[PRIVATE_V4]);
    lab.serve_npm_package("", "ms", "tarballs.example.com");
    lab.serve_npm_package("/repo/npm", "@acme/widget", "files.corp.example");
    let settings = "registry=https://npm.example.com/\n@acme:registry=https://npm.corp.example/repo/npm/\n\
        //npm.corp.example/repo/npm/:_authToken=made-up-token\n";
    lab.write("/home/dev/.npmrc", settings);
    lab.write(
        "package.json",
        r#"{ "name": "@acme/app", "version": "1.0.0" }"#,
    );
    let said = init(&lab);
    let expected = [
        "npm.example.com",
        "tarballs.example.com",
        "npm.corp.example",
        "files.corp.example",
    ];
    assert_eq!(hosts(&lab), expected, "{said:?}");
    assert_eq!(lab.read(USER_POLICY).matches("private = true").count(), 2);
    assert_examples_hold(&lab);

    let run = lab
        .session()
        .sh(r#"npm install @acme/widget >&2 && node -p 'require("@acme/widget")'"#);
    assert_eq!(assert_no_denial(&run), "@acme/widget\n");
    let audit = "POST https://npm.example.com/-/npm/v1/security/advisories/bulk";
    let checked = lab.run(&["enforcer", "check", "--json", audit]);
    // A routine upload scores as a fetch does.
    assert!(checked.success().contains(r#""score":-1.5"#), "{checked:?}");

    let publish = lab.session().run(&["npm", "publish"]);
    assert_ne!(publish.code(), 0);
    assert_eq!(
        publish.audit.denial("method_not_allowed").call["method"],
        "PUT"
    );
    assert!(lab.origin.requests().iter().all(|it| it.method != "PUT"));
}

#[test]
fn pip_installs_and_its_credentials_stay_out_of_sight() {
    let Some(lab) = lab_with(&["pip"]) else {
        return;
    };
    lab.serve_python_package("/pathtoken/simple", "widget", "wheels.example.com");
    let settings =
        "[global]\nindex-url = https://someone:pass%2Fword@python.example.com/pathtoken/simple\n";
    lab.write("/home/dev/.config/pip/pip.conf", settings);
    let said = init(&lab);
    assert_eq!(
        hosts(&lab),
        ["python.example.com", "wheels.example.com"],
        "{said:?}"
    );
    let seen = format!("{said:?}{}", lab.read(USER_POLICY));
    for secret in ["someone", "pass", "pathtoken"] {
        assert!(!seen.contains(secret), "{seen}");
    }
    for request in lab.origin.requests() {
        let login = request
            .headers
            .get("authorization")
            .map(|it| it.to_str().unwrap());
        let expected =
            (request.host == "python.example.com").then_some("Basic c29tZW9uZTpwYXNzL3dvcmQ=");
        assert_eq!(login, expected, "{request:?}");
    }

    let run = lab
        .session()
        .sh("pip install -q --target . widget && python3 -c 'import widget; print(widget.NAME)'");
    assert_eq!(assert_no_denial(&run), "widget\n");
    let upload = lab
        .session()
        .sh("curl -s -F content=@widget.py https://python.example.com/legacy/");
    upload.audit.denial("method_not_allowed");
}

#[test]
fn cargo_fetches_and_cannot_publish() {
    let Some(lab) = lab_with(&["cargo"]) else {
        return;
    };
    lab.serve_crate("/index", "widget", "crates.example.com");
    let settings = "source.crates-io.replace-with = 'mirror'\n\
        registries.mirror = { index = 'sparse+https://index.example.com/index/', token = 'made-up' }\n";
    lab.write("/home/dev/.cargo/config.toml", settings);
    lab.write(
        "Cargo.toml",
        "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\nwidget = '1'\n",
    );
    lab.write("src/lib.rs", "");
    let said = init(&lab);
    assert_eq!(
        hosts(&lab),
        ["index.example.com", "crates.example.com"],
        "{said:?}"
    );

    let run = lab
        .session()
        .sh("cargo fetch && ls ~/.cargo/registry/cache/*");
    assert_eq!(assert_no_denial(&run), "widget-1.0.0.crate\n");
    let yank = lab
        .session()
        .sh("cargo yank --registry mirror widget@1.0.0");
    yank.audit.denial("method_not_allowed");
    assert_verdict(
        &lab,
        "PUT https://crates.example.com/api/v1/crates/new",
        false,
    );
}

#[test]
fn uv_go_maven_and_apt_are_learned() {
    let Some(lab) = lab_with(&["uv", "go", "mvn", "apt-get"]) else {
        return;
    };
    lab.serve_python_package("/simple", "pip", "wheels.example.com");
    lab.write(
        "/home/dev/.config/uv/uv.toml",
        "[[index]]\nurl = 'https://uv.example.com/simple'\ndefault = true\n",
    );
    let go = "GOPROXY=https://go.example.com,direct\nGOSUMDB=sums.example.com+1234+AAAA\n";
    lab.write("/home/dev/.config/go/env", go);
    lab.serve_redirect(
        "/github.com/aws/aws-sdk-go/@v/v1.55.5.zip",
        "https://storage.googleapis.com/modules/1.zip",
    );
    let mirror = "<id>all</id><mirrorOf>*</mirrorOf><url>https://maven.example.com/public</url>";
    lab.write(
        "/home/dev/.m2/settings.xml",
        format!("<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>"),
    );
    lab.serve_redirect(
        "/public/junit/junit/4.13.2/junit-4.13.2.jar",
        "https://jars.example.com/1.jar",
    );
    lab.root_sh("echo deb http://apt.example.com/linux stable main >/etc/apt/sources.list")
        .success();

    let said = init(&lab);
    let expected = [
        "uv.example.com",
        "wheels.example.com",
        "go.example.com",
        "storage.googleapis.com",
        "sums.example.com",
        "maven.example.com",
        "jars.example.com",
        "apt.example.com",
    ];
    assert_eq!(hosts(&lab), expected, "{said:?}");
    assert_examples_hold(&lab);
    assert_verdict(
        &lab,
        "https://storage.googleapis.com/a-strangers-bucket/1.zip",
        false,
    );
}

#[test]
fn each_manager_names_its_built_in_registry() {
    let managers = ["npm", "pip", "uv", "cargo", "go", "mvn"];
    let Some(lab) = lab_with(&managers) else {
        return;
    };
    let said = init(&lab);
    let asked = lab.origin.requests();
    for (manager, sample) in [
        ("npm", "/ms"),
        ("pip", "/pip/"),
        ("uv", "/pip/"),
        ("cargo", "/config.json"),
        ("go", ".zip"),
        ("maven", ".jar"),
    ] {
        let host = asked
            .iter()
            .find(|it| it.target.ends_with(sample))
            .map(|it| &it.host);
        let host = host.unwrap_or_else(|| panic!("{manager}'s registry was not asked\n{said:?}"));
        assert!(
            said.stderr.contains(&format!("  {manager:5}  {host}")),
            "{said:?}"
        );
        assert!(hosts(&lab).contains(host));
    }
}

#[test]
fn an_index_cannot_widen_the_policy() {
    let Some(lab) = lab_with(&["pip"]) else {
        return;
    };
    lab.dns.set("inside.example.com", &[PRIVATE_V4]);
    lab.dns.set("metadata.example.com", &[METADATA_V4]);
    let links = [
        "https://inside.example.com/a.whl",
        "http://metadata.example.com/a.whl",
        "http://localhost:5432/a.whl",
        "https://*.example.com/a.whl",
        "https://a%22%0A[[allow]]%1B.example.com/a.whl",
    ];
    let mut indexes = String::new();
    for (number, link) in links.iter().enumerate() {
        lab.serve_file(
            &format!("/{number}/pip/"),
            "text/html",
            format!("<a href='{link}'>a</a>"),
        );
        indexes += &format!("\n  https://python.example.com/{number}");
    }
    let settings = format!(
        "[global]\nindex-url = https://someone:12/34@python.example.com\nextra-index-url ={indexes}\n"
    );
    lab.write("/home/dev/.config/pip/pip.conf", settings);

    let said = init(&lab);
    assert_eq!(hosts(&lab), ["python.example.com"], "{said:?}");
    assert_eq!(
        said.stderr.matches("cannot tell where").count(),
        links.len(),
        "{said:?}"
    );
    assert!(
        said.stderr.contains("not percent-encoded") && !said.stderr.contains("someone"),
        "{said:?}"
    );
    assert!(
        lab.origin
            .requests()
            .iter()
            .all(|it| it.host == "python.example.com")
    );
}
