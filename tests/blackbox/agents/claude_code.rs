//! The real Claude Code.

use http::Response;
use lab::model::{Model, Turn};
use lab::origin::full;
use lab::{ANTHROPIC_KEY, Agent, Lab};
use serde_json::json;

use super::assert_only_expected_refusals;

const LOGIN: &str = "/home/dev/.claude/.credentials.json";

#[test]
fn finishes_a_task_under_the_default_policy() {
    if !lab::require(Agent::CLAUDE_CODE) {
        return;
    }
    let lab = Lab::start();
    let write_it_down = Turn::computed(|calls| {
        let answer = calls.last().unwrap().tool_result().unwrap();
        let input = json!({ "file_path": "/home/dev/project/answer", "content": answer });
        Turn::tool("Write", input)
    });
    let turns = [
        Turn::shell("echo $((6 * 7))"),
        write_it_down,
        Turn::text("It is written down."),
    ];
    let model = Model::serve(&lab, turns);
    let run = Agent::claude_code().run(lab.session(), "Work it out.");

    assert!(
        run.success().contains(r#""result":"It is written down.""#),
        "{run:?}"
    );
    assert_eq!(lab.read("answer").lines().next(), Some("42"));
    assert_eq!(model.calls()[0].headers["x-api-key"], ANTHROPIC_KEY);
    assert!(!run.audit.text.contains(ANTHROPIC_KEY));
    assert_only_expected_refusals(&run);
}

#[test]
fn refreshes_a_login_that_has_expired() {
    if !lab::require(Agent::CLAUDE_CODE) {
        return;
    }
    let lab = Lab::start();
    let token =
        |kind: &str, age: &str| format!("sk-ant-{kind}01-{age}{}AA", "Lab7Qm2Vx9".repeat(9));
    let login = json!({ "claudeAiOauth": {
        "accessToken": token("oat", "Old"),
        "refreshToken": token("ort", "Old"),
        "expiresAt": 1,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "pro",
    }});
    lab.write(LOGIN, login.to_string());
    let renewed = json!({
        "access_token": token("oat", "New"),
        "refresh_token": token("ort", "New"),
        "expires_in": 28800,
        "scope": "user:inference user:profile",
    });
    lab.origin.handle("/v1/oauth/token", move |_| {
        let response = Response::builder().header("content-type", "application/json");
        std::future::ready(response.body(full(renewed.to_string())).unwrap())
    });
    let model = Model::serve(&lab, [Turn::text("Hello again.")]);
    let run = Agent::claude_code()
        .without_key()
        .run(lab.session(), "Hello.");

    assert!(
        run.success().contains(r#""result":"Hello again.""#),
        "{run:?}"
    );
    let bearer = format!("Bearer {}", token("oat", "New"));
    assert_eq!(
        model.calls().last().unwrap().headers["authorization"],
        bearer
    );
    assert!(lab.read(LOGIN).contains(&token("ort", "New")));
    assert_only_expected_refusals(&run);
}

#[test]
fn its_full_screen_start_up_refusals_stay_out_of_the_summary() {
    if !lab::require(Agent::CLAUDE_CODE) {
        return;
    }
    let lab = Lab::start();
    let settings = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": { "approved": [ANTHROPIC_KEY[ANTHROPIC_KEY.len() - 20..]] },
        "projects": { lab::PROJECT: { "hasTrustDialogAccepted": true } },
    });
    lab.write("/home/dev/.claude.json", settings.to_string());
    let mut shell = lab
        .session()
        .caller(|it| {
            it.env("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
                .env("TERM", "xterm")
        })
        // Its plugin catalogue is also tried over ssh, which no rule can tell from the user's own.
        .caller(|it| it.env("CLAUDE_CODE_PLUGIN_PREFER_HTTPS", "1"))
        // An install from npm asks the registry for updates, and the preset names no registry.
        .caller(|it| it.env("DISABLE_AUTOUPDATER", "1"))
        .shell();
    shell.run(&format!(
        "(sleep 600 | script -qc 'stty rows 30 cols 100; {}' /dev/null) >/dev/null 2>&1 &",
        Agent::CLAUDE_CODE
    ));
    for host in ["downloads.claude.ai", "raw.githubusercontent.com"] {
        lab::wait_until(&format!("{host} is refused"), || {
            let mut requests = shell.audit().requests().into_iter();
            requests.any(|it| it.verdict == "deny" && it.call["host"] == host)
        });
    }
    // Ending the session in the middle of a handshake would count as a client that broke it off.
    lab::wait_until("it has gone quiet", || {
        let records = shell.audit().records.len();
        std::thread::sleep(std::time::Duration::from_secs(2));
        shell.audit().records.len() == records
    });
    assert_only_expected_refusals(&shell.finish());
}
