//! A lab's own certificates.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::harness::{Cluster, Sandbox, assert_contains};

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority() -> Authority {
    let mut own = CertificateParams::default();
    own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    own.distinguished_name.push(DnType::CommonName, "the lab");
    CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap()
}

/// Writes `cert.pem`, which ends with the certificate of `shown`, and `key.pem`.
fn issue(sandbox: &Sandbox, host: &str, signer: &Authority, shown: &Authority, until: i32) {
    let (key, mut request) =
        (KeyPair::generate().unwrap(), CertificateParams::new([host.into()]).unwrap());
    request.not_after = rcgen::date_time_ymd(until, 1, 1);
    let chain = request.signed_by(&key, signer).unwrap().pem() + &shown.pem();
    sandbox.write("cert.pem", format!("\u{feff}{}", chain.replace('\n', "\r\n")));
    sandbox.write("key.pem", key.serialize_pem());
}

const INIT: &str = "init --address 127.0.0.1 --cert cert.pem --key key.pem";

#[test]
fn renewal_by_the_same_issuer_keeps_tokens_and_a_forgery_gets_none() {
    let (sandbox, lab, forger) = (Sandbox::without_drivers(), authority(), authority());
    issue(&sandbox, "127.0.0.1", &lab, &lab, 2999);
    sandbox.run(INIT).exits(0);
    let mut farm = Cluster::new(sandbox);
    farm.token("ann", "--role viewer");

    farm.coordinator.kill();
    issue(&farm, "127.0.0.1", &lab, &lab, 2999);
    farm.run(INIT).exits(0);
    farm.restart_coordinator();
    farm.run("jobs --token-file ann").exits(0);

    for (host, signer, until, cause) in [
        ("127.0.0.1", &forger, 2999, "BadSignature"),
        ("other.example", &lab, 2999, "not valid for name"),
        ("127.0.0.1", &lab, 2001, "expired"),
    ] {
        issue(&farm, host, signer, &lab, until);
        assert_contains(farm.run(INIT).exits(2).stderr, cause);
        for name in ["cert.pem", "key.pem"] {
            farm.write(
                &format!("data/coordinator/tls/{name}"),
                farm.read(name).replace('\u{feff}', ""),
            );
        }
        farm.restart_coordinator();
        assert_contains(farm.run("jobs --token-file ann").exits(3).stderr, cause);
    }
}

#[test]
fn init_refuses_what_would_lock_everyone_out() {
    let (sandbox, lab) = (Sandbox::without_drivers(), authority());
    sandbox.run("init --address 127.0.0.1").exits(0);
    let before = sandbox.read("data/coordinator/tls/key.pem");
    issue(&sandbox, "127.0.0.1", &lab, &lab, 2999);
    sandbox.write("other.pem", KeyPair::generate().unwrap().serialize_pem());
    for (arguments, message) in [
        (INIT.to_owned(), "add --force"),
        (INIT.replace("key.pem", "other.pem"), "does not go with the private key"),
        (INIT.replace("key.pem", "cert.pem"), "it must be PEM"),
        (INIT.replace("cert.pem", "key.pem"), "holds no PEM certificate"),
    ] {
        assert_contains(sandbox.run(&arguments).exits(2).stderr, message);
    }
    assert_eq!(sandbox.read("data/coordinator/tls/key.pem"), before);
    assert_contains(sandbox.run(&format!("{INIT} --force")).exits(0).stdout, "  farm1_");
    Cluster::new(sandbox).run("jobs").exits(0);
}
