//! The real Codex, with its own sandbox inside ours.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lab::model::{Model, Turn};
use lab::{Agent, Lab, OPENAI_KEY};
use serde_json::json;

use super::assert_only_expected_refusals;

#[test]
fn finishes_a_task_in_its_own_sandbox_under_the_default_policy() {
    if !lab::require(Agent::CODEX) {
        return;
    }
    let lab = Lab::start();
    let line = "echo $((6 * 7)) >answer; cat /proc/self/uid_map >users; touch ~/outside";
    let model = Model::serve(&lab, [Turn::shell(line), Turn::text("It is written down.")]);
    let run = Agent::codex().run(lab.session(), "Work it out.");

    assert!(run.success().contains("It is written down."), "{run:?}");
    assert_eq!(lab.read("answer"), "42\n");
    // Codex's bubblewrap maps one user, and shows the home read-only.
    assert_eq!(lab.read("users").split_whitespace().last(), Some("1"));
    assert!(
        model.tool_results()[0].contains("Read-only file system"),
        "{run:?}"
    );
    for call in model.calls() {
        assert!(call.over_websocket);
        assert_eq!(
            call.headers["authorization"],
            format!("Bearer {OPENAI_KEY}")
        );
    }
    let refusals = assert_only_expected_refusals(&run);
    assert!(
        refusals
            .iter()
            .any(|it| it.call["host"] == "ab.chatgpt.com"),
        "{run:?}"
    );
}

#[test]
fn works_with_a_chatgpt_login_and_without_its_websocket() {
    if !lab::require(Agent::CODEX) {
        return;
    }
    let lab = Lab::start();
    let claims = json!({
        "email": "dev@example.com",
        "exp": 4_102_444_800_u64,
        "https://api.openai.com/auth": { "chatgpt_plan_type": "plus", "chatgpt_account_id": "lab", "chatgpt_user_id": "dev" },
    });
    let parts = [
        r#"{"alg":"RS256","typ":"JWT"}"#,
        &claims.to_string(),
        "a made-up signature",
    ];
    let token = parts
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".");
    let login = json!({
        "auth_mode": "chatgpt",
        "tokens": { "id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "lab" },
        "last_refresh": "2099-01-01T00:00:00Z",
    });
    lab.write("/home/dev/.codex/auth.json", login.to_string());
    let routing = json!({ "accounts": [{
        "id": "lab",
        "workspace_backend_origin": "https://chatgpt.com",
        "account_routing_override": "NO_CONSTRAINT",
    }]});
    lab.serve_file(
        "/backend-api/wham/accounts/check",
        "application/json",
        routing.to_string(),
    );
    let model = Model::serve(
        &lab,
        [Turn::shell("echo $((6 * 7))"), Turn::text("It is 42.")],
    );
    let no_websocket = r#"
        [[deny]]
        host = "chatgpt.com"
        methods = ["GET"]
        paths = ["/backend-api/codex/responses"]

        [[quiet]]
        host = "chatgpt.com"
        methods = ["GET"]
        paths = ["/backend-api/codex/responses"]
    "#;
    let run = Agent::codex()
        .without_key()
        .run(lab.session().policy(no_websocket), "Work it out.");

    assert!(run.success().contains("It is 42."), "{run:?}");
    assert!(model.tool_results()[0].contains("\n42\n"), "{run:?}");
    for call in model.calls() {
        assert_eq!(call.headers["content-encoding"], "zstd");
    }
    assert_only_expected_refusals(&run);
}
