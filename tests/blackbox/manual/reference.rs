//! Links, the list of commands, man pages and completions.

use std::path::Path;

use lab::{CHECKOUT, Lab};

use super::pages;

/// Every command below `parent`, as `enforcer` itself lists them.
fn commands(lab: &Lab, parent: &str) -> Vec<String> {
    let help = lab.sh(&format!("{parent} --help"));
    let lines = help.success().lines();
    let listed = lines.skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let mut all = Vec::new();
    for name in names.filter(|name| *name != "help") {
        let command = format!("{parent} {name}");
        all.extend(commands(lab, &command));
        all.push(command);
    }
    all
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = pages::all();
    for page in &pages {
        let here = pages::checkout().join(&page.name);
        let after_brackets = page.text.split("](").skip(1);
        let links = after_brackets.filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = match file {
                "" => here.clone(),
                _ => here.with_file_name(file),
            };
            assert!(file.exists(), "{}: {link}", page.name);
            let has_anchor = |it: &pages::Page| {
                let path = pages::checkout().join(&it.name).canonicalize().unwrap();
                path == file.canonicalize().unwrap() && it.anchors().contains(&anchor.to_owned())
            };
            let is_found = anchor.is_empty() || pages.iter().any(has_anchor);
            assert!(is_found, "{}: {link}", page.name);
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = pages::all();
    let readme = pages.iter().find(|page| page.name == "README.md").unwrap();
    for page in pages.iter().filter(|page| page.name != readme.name) {
        let link = format!("]({})", page.name);
        assert!(readme.text.contains(&link), "{}", page.name);
    }
}

#[test]
fn every_command_is_in_the_manual_and_has_a_man_page() {
    let lab = Lab::start();
    let listing = lab.read(&format!("{CHECKOUT}/docs/commands.md"));
    lab.sh("enforcer man-pages /tmp/man/man1").success();
    let commands = commands(&lab, "enforcer");
    assert!(commands.contains(&"enforcer policy trust".to_owned()));
    for command in commands {
        assert!(listing.contains(&format!("`{command}")), "{command}");
        let page = format!("/tmp/man/man1/{}.1", command.replace(' ', "-"));
        assert!(lab.read(&page).contains(".SH SYNOPSIS"), "{page}");
    }
    assert!(Path::new("/tmp/man/man1/enforcer.1").exists());

    let refused = lab.sh("enforcer man-pages /usr/share/nowhere");
    assert_eq!(refused.code(), 2);
    assert!(refused.stderr.contains("/usr/share/nowhere: Permission"));
}

#[test]
fn each_shell_takes_its_completions() {
    if !lab::require("fish") || !lab::require("zsh") {
        return;
    }
    let lab = Lab::start();
    let bash = "source <(enforcer completions bash); COMP_WORDS=(enforcer policy tr); COMP_CWORD=2
        _enforcer enforcer tr policy; echo $COMPREPLY";
    assert_eq!(lab.run(&["bash", "-c", bash]).success(), "trust\n");
    let fish = "enforcer completions fish | source; complete -C 'enforcer policy tr'";
    let offered = lab.run(&["fish", "--no-config", "-c", fish]);
    assert!(offered.success().starts_with("trust\t"), "{offered:?}");
    let zsh = "autoload compinit; compinit -uD; source <(enforcer completions zsh)
        echo $_comps[enforcer]";
    assert_eq!(lab.run(&["zsh", "-fc", zsh]).success(), "_enforcer\n");
}
