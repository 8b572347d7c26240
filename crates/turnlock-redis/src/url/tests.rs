use turnlock_core::ErrorKind;
use turnlock_core::voter::Voter;

use super::voters;

#[test]
fn each_kind_of_url_is_read() {
    for (url, addresses) in [
        (" REDIS://a\r\n", "redis://a:6379"),
        ("valkeys://u:p%40,x@a:1/3?protocol=resp2&Plain_Key=TRUE", "redis://a:1/3"),
        ("redis+unix:///run/my%20redis.sock?db=2&pass=p@", "redis+unix:///run/my redis.sock/2"),
        ("redlock://:p@a, b:2,u:q@c/1?tls=true", "redis://a:6379/1 redis://b:2/1 redis://c:6379/1"),
        ("redis+sentinel://:p,q@B:1,a/my%20locks/4", "redis+sentinel://a:26379,b:1/my locks/4"),
        ("rediss+sentinel://[::1]/locks/?sentinel_password=p", "redis+sentinel://[::1]:26379/locks"),
        ("valkey+cluster://b:2,a/", "redis+cluster://a:6379,b:2"),
    ] {
        let found = Vec::from_iter(voters(url).unwrap().iter().map(Voter::address));
        assert_eq!(found.join(" "), addresses);
    }
}

#[test]
fn a_bad_url_names_the_fix_and_no_password() {
    for (url, fix) in [
        ("redis://:s3cret@a,b", "redlock://"),
        ("redis://:s3cret/x@a", "%2F"),
        ("redis://:s3cret#x@a", "%23"),
        ("redis://:x?s3cret@a", "%3F"),
        ("redlock://:s3cret,x@a,b,c", "%2C"),
        ("redlock://s3cret:1234,x:y@a,b,c", "%2C"),
        ("redlock://:p@a,s3cret:1234,x@b,c", "%2C"),
        ("redis+sentinel://a/locks&sentinel_password=s3cret", "begin with ?"),
        ("redis+unix:///run/redis.sock&pass=s3cret", "begin with ?"),
        ("redis://:s3cret@a/zero", "database number"),
        ("redis://:s3cret@a?plainkey=true", "plain_key"),
        ("redis://:s3cret@a?plain_key=maybe", "true or false"),
        ("redis://a?plain_key=1&plain_key=0", "once"),
        ("redis://a?sentinel_password=s3cret", "unknown"),
        ("redis+sentinel://a/locks?sentinel_password=x&s3cret", "%26"),
        ("redis+sentinel://:s3cret@a,b", "/SERVICE"),
        ("redis+sentinel://a,b,A:26379/locks", "list it once"),
        ("redis+sentinel:///locks", "hostname"),
        ("redis+cluster://:s3cret@a/1", "namespace="),
        ("redis+cluster://a?plain_key=true", "remove it"),
        ("redis+unix://:s3cret@/run/redis.sock", "pass=PASSWORD"),
        ("redis+ring://:s3cret@a", "redis+cluster"),
        ("rediss://a?tls=false", "remove one"),
        ("rediss://a?ca_file=/no/such/file", "check the path"),
        ("rediss://a?key_file=-----BEGIN%20s3cret", "check the path"),
        (concat!("rediss://a?ca_file=", env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "PEM"),
    ] {
        let error = voters(url).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Misconfigured, "{url}");
        assert!(message.contains(fix) && !message.contains("s3cret"), "{url}: {message}");
    }
}
