//! Finds one package in a registry's index, and follows the way to its file.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::Value;
use url::Url;

use super::http::{Client, Page, Wanted};
use super::programs::Programs;
use super::{Protocol, Registry};

/// Small packages that a mirror of the public registry has.
const NPM_SAMPLE: &str = "ms";
const PYTHON_SAMPLE: &str = "pip/";
const CARGO_SAMPLE: [(&str, &str); 5] = [
    ("{crate}", "itoa"),
    ("{version}", "1.0.1"),
    ("{prefix}", "it/oa"),
    ("{lowerprefix}", "it/oa"),
    ("{sha256-checksum}", "0"),
];
/// A large one, because a proxy may serve small modules itself and redirect for the others.
const GO_SAMPLE: &str = "github.com/aws/aws-sdk-go/@v/v1.55.5.zip";

const MOST_REDIRECTS: usize = 5;

struct Walk<'a> {
    registry: Url,
    client: &'a Client,
    meet: &'a mut dyn FnMut(&Url) -> Result<()>,
}

/// `meet` sees each URL on the way before it is fetched, and may refuse it.
pub fn walk_to_a_download(
    registry: &Registry,
    programs: &Programs,
    client: &Client,
    meet: &mut dyn FnMut(&Url) -> Result<()>,
) -> Result<()> {
    let mut base = registry.url.clone();
    base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
    let mut walk = Walk {
        registry: base.clone(),
        client,
        meet,
    };
    let file = match &registry.protocol {
        Protocol::Npm { scope } => npm_tarball(programs, &base, scope.as_deref())?,
        Protocol::PythonIndex => walk.python_file()?,
        Protocol::PythonLinks => last_link(&walk.read(registry.url.clone())?)?,
        Protocol::CargoSparse => walk.crate_file()?,
        Protocol::CargoGit => bail!("its index is a git repository"),
        Protocol::GoProxy => base.join(GO_SAMPLE)?,
        Protocol::Files { sample } => base.join(sample)?,
    };
    walk.follow(file, Wanted::Head).map(drop)
}

impl Walk<'_> {
    fn follow(&mut self, mut url: Url, wanted: Wanted) -> Result<Page> {
        for _ in 0..=MOST_REDIRECTS {
            (self.meet)(&url)?;
            let login = (url.origin() == self.registry.origin()).then_some(&self.registry);
            let page = self.client.get(&url, login, wanted)?;
            match &page.redirect {
                Some(next) => url = url.join(next).context("it redirects to an invalid URL")?,
                None => return Ok(page),
            }
        }
        bail!("it redirects more than {MOST_REDIRECTS} times")
    }

    fn read(&mut self, url: Url) -> Result<Page> {
        found(self.follow(url, Wanted::Text)?)
    }

    fn python_file(&mut self) -> Result<Url> {
        let sample = self.follow(self.registry.join(PYTHON_SAMPLE)?, Wanted::Text)?;
        if let Ok(file) = found(sample).and_then(|page| last_link(&page)) {
            return Ok(file);
        }
        let listed = last_link(&self.read(self.registry.clone())?)?;
        last_link(&self.read(listed)?)
    }

    fn crate_file(&mut self) -> Result<Url> {
        let config = self.read(self.registry.join("config.json")?)?;
        let config: Value = serde_json::from_str(&config.text).unwrap_or_default();
        let mut template = config["dl"]
            .as_str()
            .context("its config.json has no `dl`")?
            .to_owned();
        if !template.contains('{') {
            template += "/{crate}/{version}/download";
        }
        let url = CARGO_SAMPLE
            .iter()
            .fold(template, |url, (marker, value)| url.replace(marker, value));
        Url::parse(&url).context("its `dl` is not a valid URL")
    }
}

fn found(page: Page) -> Result<Page> {
    ensure!(
        page.status.is_success(),
        "its index answered {}",
        page.status
    );
    Ok(page)
}

/// The newest file on a project's page comes last.
fn last_link(page: &Page) -> Result<Url> {
    let link = Regex::new(r#"(?i)<a\s[^>]*?href\s*=\s*["']([^"']+)["']"#).expect("a fixed pattern");
    let link = link
        .captures_iter(&page.text)
        .last()
        .context("its index lists nothing")?;
    let link = page.url.join(&link[1].replace("&amp;", "&"));
    link.context("its index has an invalid link")
}

/// npm reads the index itself, as only it knows which of its logins goes with the registry.
fn npm_tarball(programs: &Programs, registry: &Url, scope: Option<&str>) -> Result<Url> {
    // In a session Node trusts the system's CAs too, so what works there must work here.
    let roots = programs.roots_file()?;
    let ask = |subcommand: &str, operands: &[&str], elsewhere: bool| {
        let flags = [
            "--json",
            "--no-update-notifier",
            "--fetch-retries=0",
            "--fetch-timeout=15000",
        ];
        let mut command = programs.command("npm", &[subcommand]);
        command.args(flags).arg("--").args(operands);
        command.env("NODE_EXTRA_CA_CERTS", &roots);
        if elsewhere {
            command.env("npm_config_registry", registry.as_str());
        }
        serde_json::from_str::<Value>(&programs.output(&mut command).ok()?).ok()
    };
    let tarball = |name: &str| {
        let elsewhere = scope.is_some() && !name.starts_with('@');
        let answer = ask("view", &[name, "dist.tarball"], elsewhere)?;
        Url::parse(answer.as_str().or(answer[0].as_str())?).ok()
    };
    let searched = || {
        let results = ask("search", &[scope.unwrap_or(NPM_SAMPLE)], scope.is_some())?;
        let mut names = results
            .as_array()?
            .iter()
            .filter_map(|it| it["name"].as_str());
        // Anything else could be a URL or a folder, which npm would fetch.
        let plain = Regex::new(r"^(@[\w.-]+/)?\w[\w.-]*$").expect("a fixed pattern");
        let name = names
            .find(|name| plain.is_match(name) && name.starts_with(scope.unwrap_or_default()))?;
        tarball(&format!("{name}@latest"))
    };
    let url = match scope {
        Some(_) => searched().or_else(|| tarball(NPM_SAMPLE)),
        None => tarball(NPM_SAMPLE).or_else(searched),
    };
    url.context("`npm view` and `npm search` found no package there")
}
