//! How each package manager is made to name its registries, its built-in one included.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use regex::Regex;
use url::Url;

use super::programs::Programs;
use super::{Protocol, Registry};

/// One bad entry in a manager's settings does not lose the others.
type Found = Result<Vec<Result<Registry>>>;

pub struct Manager {
    pub name: &'static str,
    /// The first of these that is installed is asked.
    pub programs: &'static [&'static str],
    pub ask: fn(&Programs, &str) -> Found,
}

const fn manager(
    name: &'static str,
    programs: &'static [&'static str],
    ask: fn(&Programs, &str) -> Found,
) -> Manager {
    Manager {
        name,
        programs,
        ask,
    }
}

pub static MANAGERS: [Manager; 7] = [
    manager("npm", &["npm"], npm),
    manager("pip", &["pip", "pip3"], pip),
    manager("uv", &["uv"], uv),
    manager("cargo", &["cargo"], cargo),
    manager("go", &["go"], go),
    manager("maven", &["mvn"], maven),
    manager("apt", &["apt-get"], apt),
];

/// `None` for a folder or a keyword, which needs no rule.
fn registry(text: &str, protocol: Protocol) -> Option<Result<Registry>> {
    let text = text.trim();
    if !text.contains("://") || text.starts_with("file:") {
        return None;
    }
    Some(parse(text).map(|url| Registry { url, protocol }))
}

fn parse(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("a registry's URL is not valid")?;
    // A `/` in a password ends the authority early, and the user's name would pass for the host.
    let cut_short = url[url::Position::BeforePath..].contains('@')
        && url.username().is_empty()
        && (url.port().is_some() || url.domain().is_some_and(|name| !name.contains('.')));
    ensure!(
        !cut_short,
        "a registry's URL has a password that is not percent-encoded"
    );
    Ok(url)
}

/// The first group of each match.
fn captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).expect("a fixed pattern");
    let all = pattern.captures_iter(text);
    all.filter_map(|it| Some(it.get(1)?.as_str())).collect()
}

fn npm(programs: &Programs, program: &str) -> Found {
    let arguments = ["config", "list", "--json", "--no-update-notifier"];
    let settings = programs.output(&mut programs.command(program, &arguments))?;
    let settings: BTreeMap<String, serde_json::Value> = serde_json::from_str(&settings)
        .map_err(|_| anyhow!("`npm config list` did not print its settings"))?;
    let registries = settings.iter().rev().filter_map(|(key, value)| {
        let scope = match key.strip_suffix(":registry") {
            Some(scope) if scope.starts_with('@') => Some(scope.to_owned()),
            _ if key == "registry" => None,
            _ => return None,
        };
        registry(value.as_str()?, Protocol::Npm { scope })
    });
    Ok(registries.collect())
}

fn pip(programs: &Programs, program: &str) -> Found {
    let settings = programs.output(&mut programs.command(program, &["config", "list"]))?;
    let urls = |key: &str| {
        let sections = [":env:", "install", "global"].into_iter();
        let mut values = sections.flat_map(|section| {
            captures(
                &format!(r#"(?m)^{section}\.{key}=['"](.*)['"]$"#),
                &settings,
            )
        });
        // The value is a Python literal, and a list in it may span lines.
        let value = values.next().unwrap_or_default().replace("\\n", " ");
        Vec::from_iter(value.split_whitespace().map(str::to_owned))
    };
    let mut indexes = urls("index-url");
    if indexes.is_empty() {
        let mut help = programs.command(program, &["install", "--help"]);
        let help = programs.output(help.env("COLUMNS", "1000"))?;
        let default = captures(r"--index-url <url>[^(]*\(default\s+([^)\s]+)\)", &help);
        indexes.push(
            default
                .first()
                .context("`pip install --help` names no index")?
                .to_string(),
        );
    }
    indexes.extend(urls("extra-index-url"));
    let links = urls("find-links");
    let indexes = indexes
        .iter()
        .filter_map(|url| registry(url, Protocol::PythonIndex));
    let links = links
        .iter()
        .filter_map(|url| registry(url, Protocol::PythonLinks));
    Ok(indexes.chain(links).collect())
}

/// A lock file for no requirements at all still lists the indexes.
fn uv(programs: &Programs, program: &str) -> Found {
    let flags = [
        "--emit-index-url",
        "--emit-find-links",
        "--no-header",
        "--offline",
        "--no-cache",
    ];
    let mut compile = programs.command(program, &["pip", "compile", "--color=never"]);
    let lock = programs.output(
        compile
            .args(flags)
            .arg(programs.file("requirements.in", "")?),
    )?;
    let indexes = captures(r"(?m)^--(?:extra-)?index-url (\S+)", &lock).into_iter();
    let links = captures(r"(?m)^--find-links (\S+)", &lock).into_iter();
    let indexes = indexes.filter_map(|url| registry(url, Protocol::PythonIndex));
    let links = links.filter_map(|url| registry(url, Protocol::PythonLinks));
    Ok(indexes.chain(links).collect())
}

fn cargo(programs: &Programs, program: &str) -> Found {
    let variable = |wanted| programs.variables().find(|(name, _)| *name == wanted);
    let home = variable("CARGO_HOME")
        .map_or_else(|| programs.home.join(".cargo"), |(_, it)| PathBuf::from(it));
    let settings = ["config", "config.toml"]
        .into_iter()
        .find_map(|name| fs::read_to_string(home.join(name)).ok());
    let settings: toml::Table = toml::from_str(&settings.unwrap_or_default())
        .map_err(|_| anyhow!("cargo's config.toml is not valid TOML"))?;
    let entries = |table: &str, key: &'static str| {
        let table = settings.get(table).and_then(toml::Value::as_table);
        table
            .into_iter()
            .flatten()
            .filter_map(move |(_, entry)| entry.get(key)?.as_str())
    };
    let from_variables = programs.variables().filter_map(|(name, value)| {
        (name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX")).then_some(value)
    });
    let index = |url: &str| match url.strip_prefix("sparse+") {
        Some(url) => registry(url, Protocol::CargoSparse),
        None => registry(url, Protocol::CargoGit),
    };
    let named = entries("registries", "index").chain(entries("source", "registry"));
    let mut registries: Vec<_> = named.chain(from_variables).filter_map(index).collect();
    let source = settings.get("source").and_then(|all| all.get("crates-io"));
    if source.is_none_or(|source| source.get("replace-with").is_none()) {
        registries.insert(0, cargo_default(programs, program));
    }
    Ok(registries)
}

/// Cargo names its built-in index only when it fails to reach it, so it is given a proxy of a kind
/// that does not exist, and a home with no cache.
fn cargo_default(programs: &Programs, program: &str) -> Result<Registry> {
    let manifest = "package = { name = 'probe', version = '0.0.0' }\n\
        lib.path = 'lib.rs'\ndependencies.itoa = '1'\n[workspace]\n";
    let manifest = programs.file("Cargo.toml", manifest)?;
    let mut resolve = programs.command(program, &["generate-lockfile", "--color=never"]);
    resolve.arg("--manifest-path").arg(&manifest);
    resolve.env("CARGO_HOME", manifest.with_file_name("home"));
    resolve.envs([
        ("CARGO_HTTP_PROXY", "none://none"),
        ("CARGO_NET_RETRY", "0"),
        ("CARGO_NET_OFFLINE", "false"),
        ("CARGO_REGISTRIES_CRATES_IO_PROTOCOL", "sparse"),
    ]);
    let printed = programs.run(resolve.env_remove("no_proxy").env_remove("NO_PROXY"))?;
    let index = captures(r"(https?://[^\s`]+/)config\.json", &printed.stderr);
    Ok(Registry {
        url: parse(
            index
                .first()
                .context("cargo did not name its default registry")?,
        )?,
        protocol: Protocol::CargoSparse,
    })
}

fn go(programs: &Programs, program: &str) -> Found {
    let mut settings = programs.command(program, &["env", "GOPROXY", "GOSUMDB"]);
    let settings = programs.output(settings.env("GOTOOLCHAIN", "local"))?;
    let (proxies, checksums) = settings.split_once('\n').unwrap_or_default();
    // The checksum database is `NAME`, `NAME+KEY` or `NAME+KEY URL`.
    let checksums = match checksums.trim().split_once(' ') {
        Some((_, url)) => url,
        None => checksums.trim().split('+').next().unwrap_or_default(),
    };
    let with_scheme = |text: &str| match text {
        "" | "off" | "direct" => String::new(),
        _ if text.contains(":/") => text.to_owned(),
        _ => format!("https://{text}"),
    };
    let proxies = proxies.split([',', '|']).map(str::trim);
    let proxies = proxies.filter_map(|url| registry(&with_scheme(url), Protocol::GoProxy));
    let checksums = registry(
        &with_scheme(checksums),
        Protocol::Files { sample: "latest" },
    );
    Ok(proxies.chain(checksums).collect())
}

/// Its debug output lists an empty project's repositories, with profiles and mirrors applied.
fn maven(programs: &Programs, program: &str) -> Found {
    let project = "<project><modelVersion>4.0.0</modelVersion><groupId>probe</groupId>\
        <artifactId>probe</artifactId><version>0</version><packaging>pom</packaging></project>";
    let project = programs.file("pom.xml", project)?;
    let mut validate = programs.command(program, &["--batch-mode", "--offline", "-X", "validate"]);
    validate.env("MAVEN_BASEDIR", project.with_file_name(""));
    let log = programs.output(validate.arg("--file").arg(&project))?;
    let lists = captures(r"Repositories \((?:dependencies|plugins)\) *: (.*)", &log);
    ensure!(!lists.is_empty(), "`mvn` listed no repositories");
    let mut entries: Vec<_> = lists
        .iter()
        .flat_map(|list| captures(r"\(([^()]+)\)", list))
        .collect();
    entries.retain(|entry| !entry.ends_with("blocked"));
    entries.sort_unstable();
    entries.dedup();
    let sample = "junit/junit/4.13.2/junit-4.13.2.jar";
    let urls = entries.iter().filter_map(|entry| entry.split(", ").next());
    Ok(urls
        .filter_map(|url| registry(url, Protocol::Files { sample }))
        .collect())
}

fn apt(programs: &Programs, program: &str) -> Found {
    let plan = programs.output(&mut programs.command(program, &["update", "--print-uris"]))?;
    let suites = captures(r"(?m)^'([^']+/)InRelease'", &plan).into_iter();
    let sample = "InRelease";
    let registries = suites.filter_map(|url| match url.starts_with("mirror") {
        true => Some(Err(anyhow!(
            "a source is a list of mirrors, which names no one host"
        ))),
        false => registry(url, Protocol::Files { sample }),
    });
    Ok(registries.collect())
}
