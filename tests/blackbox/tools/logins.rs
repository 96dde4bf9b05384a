//! Logins that vouch for a connection, and not for one request.

use lab::Lab;
use lab::address::SPARE_V4;

use super::servers::{self, CERTIFICATE, OWN, PRIVATE_KEY, installed, session};

#[test]
fn a_login_on_a_connection_lasts_for_its_client_and_serves_no_other() {
    if !installed(&["node"]) {
        return;
    }
    let lab = Lab::start();
    // As IIS does, it offers HTTP/2, and takes these logins only over HTTP/1.1.
    let server = format!(
        "node -e \"const [cert, key] = ['{CERTIFICATE}', '{PRIVATE_KEY}'].map(it => fs.readFileSync(it));
        http2.createSecureServer({{cert, key, allowHTTP1: true}}, (q, a) => {{
            if (q.httpVersionMajor == 1 && q.headers.authorization) q.socket.known = true;
            a.end(q.socket.known ? 'known ' : 'stranger ');
        }}).listen(443, '{SPARE_V4}')\""
    );
    let _server = servers::start(&lab, 443, &server);
    let mut shell = session(&lab).shell();
    let get = format!("-sS --http1.1 https://{OWN}/");
    for scheme in ["NTLM", "negotiate"] {
        let login = format!("{get} -H 'Authorization: {scheme} bGFi'");
        let script = format!("curl {get} --next {login} --next {get}; curl {get}");
        assert_eq!(lab.sh(&script).success(), "stranger known known stranger ");
        assert_eq!(shell.run(&script), "stranger known known stranger ");
    }
}
