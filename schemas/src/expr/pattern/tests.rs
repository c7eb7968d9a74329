use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn matches(pattern: &str, text: &str) -> Result<bool, String> {
    let constant = Matcher::default().constant(&Pattern::new(pattern)?, text, &mut Budget::new());
    assert_eq!(constant, Matcher::default().computed(pattern, text, &mut Budget::new()), "{pattern}");
    constant
}

/// Text of `a` and `b` that does not repeat itself.
fn noise(length: usize) -> String {
    (0..length).map(|n| if xxh3_128(&n.to_le_bytes()).is_multiple_of(2) { 'a' } else { 'b' }).collect()
}

#[test]
fn patterns_mean_what_they_mean_in_re2() {
    for (pattern, matching, other) in [
        (r"\berror\b", "登录error失败", "errors"),
        (r"a\B", "ab", "aé"),
        (r"\B", "éé", "aéa"),
        (r"^\w+$", "user_1", "张三"),
        (r"^\W+$", "张三", "a"),
        (r"^\d+$", "123", "１２３"),
        (r"^\D$", "１", "1"),
        (r"^\s$", "\x0c", "\x0b"),
        (r"^\S$", "\u{a0}", " "),
        (r"^[\w.-]+$", "a.b-c", "é"),
        (r"^[^\d\s]$", "１", "1"),
        (r"^[^\W]$", "a", "é"),
        (r"(?i)^[\W]$", "é", "K"),
        (r"(?i)^\w$", "\u{212a}", "é"),
        (r"^\w{3,32}$", "user_1", "ab"),
        (r"^\<b\>$", "<b>", "b"),
        (r"^\Qa.b*\E+$", "a.b**", "axb"),
        (r"^\Q(a|", "(a|", "a"),
        (r"^\101\0\12\_\ $", "A\0\n_ ", "101"),
        (r"^a{,2}$", "a{,2}", "aa"),
        (r"^a{1, 2}$", "a{1, 2}", "aa"),
        (r"^a{01}$", "a{01}", "a"),
        (r#"^{"a":}$"#, r#"{"a":}"#, "a"),
        (r"\b{start}", "a{start}", "a"),
        (r"^[a&&b]$", "&", "c"),
        (r"^[a~~b]$", "~", "c"),
        (r"^[+--]$", ",", "a"),
        (r"^[[a]]$", "[]", "a"),
        (r"^[]a]$", "]", "b"),
        (r"^[\d-x]$", "-", "a"),
        (r"^[[:^alpha:][:upper:]]$", "A", "a"),
        (r"^\p{^Greek}\P{^Greek}\pN$", "aα１", "αα1"),
        (r"^\pC$", "\u{7}", "\u{378}"),
        (r"^[^\x{D800}-\x{DFFF}\p{Cs}]$", "a", ""),
        (r"^\C\C$", "é", "e"),
        (r"^(?P<1>a)(?<b>b)(?ii)c(?i-i:d)$", "abCd", "abCD"),
        (r"a$", "a", "a\n"),
        (r"(?m)^b$", "a\nb\nc", "ab"),
        (r"(?s)a.b", "a\nb", "ab"),
    ] {
        assert_eq!(matches(pattern, matching), Ok(true), "{pattern} on {matching:?}");
        assert_eq!(matches(pattern, other), Ok(false), "{pattern} on {other:?}");
        assert_eq!(Pattern::new(pattern).unwrap().not_re2, None, "{pattern}");
    }
}

#[test]
fn bad_patterns_are_refused_with_their_cause() {
    for (pattern, cause) in [
        ("(", "unclosed group"),
        ("[a", "unclosed character class"),
        ("[z-a]", "ends before it starts"),
        ("*a", "repetition"),
        ("a\\", "backslash"),
        (r"(a)\1", "backreferences"),
        ("a(?!b)", "look-ahead"),
        (r"a\Z", r"`\Z`"),
        (r"\p{Klingon}", "not found"),
        ("(a{1000}){1000}", "too large"),
        (&r"\pL".repeat(100_000), "too large"),
        (&format!("(?i){}", r"[ -\x{10FFFF}]".repeat(1000)), "too large"),
    ] {
        let error = Pattern::new(pattern).unwrap_err();
        assert!(error.contains(cause), "{pattern:.40}: {error}");
    }
}

#[test]
fn a_pattern_that_only_rust_accepts_keeps_its_meaning() {
    for (pattern, matching, other) in [
        (r"(?x) ^ \w+ $ # a name", "张三", "a b"),
        (r"\u00e9", "é", "e"),
        (r"^\p{Alphabetic}$", "é", "1"),
        (r"^a++$", "aa", "b"),
        (r"(?u)\bé\b", "é é—é", "éé aé"),
    ] {
        assert_eq!((matches(pattern, matching), matches(pattern, other)), (Ok(true), Ok(false)), "{pattern}");
        let pattern = Pattern::new(pattern).unwrap();
        assert!(pattern.not_re2.is_some() && !pattern.differs_in_rust, "{pattern:?}");
    }
}

#[test]
fn only_patterns_that_rust_reads_otherwise_differ() {
    for pattern in [r"\w", r"[^\d]", r"a\s", r"\ba", r"\<a", "[a&&b]", "[[a]]", "a{1, 2}", r"\pC"] {
        assert!(Pattern::new(pattern).unwrap().differs_in_rust, "{pattern}");
    }
    for pattern in [
        "",
        "^log(in|out)$",
        r"(?i)^[a-z0-9._-]+@example\.com$",
        r"(?P<year>[0-9]{4})-(?:0[1-9]|1[0-2])+?",
        r"[\s\S]*\p{Han}\PL[[:alpha:]]\x41\n",
        r"(?ms)^a.*\z",
        "a[ab]{5000}[^ab]",
        r"\Qnot in Rust\E",
    ] {
        assert!(!Pattern::new(pattern).unwrap().differs_in_rust, "{pattern}");
    }
}

#[test]
fn hard_searches_spend_the_budget_and_ordinary_ones_do_not() {
    let text = noise(1 << 20);
    for pattern in ["a[ab]{5000}[^ab]", "a[ab]{30}[^ab]"] {
        assert!(matches(pattern, &text).unwrap_err().contains("steps"), "{pattern}");
    }
    assert_eq!(matches(r"(?i)\b(error|fatal|\w+@\w+\.\w{2,8}|\d{1,3}(\.\d{1,3}){3})\b", &text), Ok(false));
}

#[test]
fn a_search_costs_the_same_whatever_is_cached() {
    let left_after = |text: &str| {
        let mut budget = Budget::new();
        Matcher::default().computed("a[ab]{6}[^ab]", text, &mut budget).unwrap();
        budget
    };
    let cold = left_after(&noise(100));
    assert_ne!(left_after(&noise(1000)), cold);
    assert_eq!(left_after(&noise(100)), cold);
}

#[test]
fn the_cache_is_bounded() {
    let size = |source: &str| Compiled::new(source).unwrap().searcher.compiled_bytes();
    let one = size("0{40000}");
    for number in 0..MAX_CACHE_BYTES / one + 3 {
        let pattern = format!("{number}0{{40000}}");
        assert_eq!(Matcher::default().computed(&pattern, "a", &mut Budget::new()), Ok(false));
        CACHE.with_borrow(|cache| {
            let held: usize = cache.patterns.values().map(|each| each.searcher.compiled_bytes()).sum();
            assert!(held <= cache.bytes && cache.bytes < MAX_CACHE_BYTES + 2 * one);
        });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn searches_agree_with_the_regex_crate(
        pattern in r"(\(\?[imsu]\))?((a|b|é|ab|\.|\[\^a\]|\\n|\(a\|bé\))(\*|\+|\?|\{2\})?|\^|\$|\\b|\|){0,5}",
        texts in proptest::collection::vec("[abAé \n]{0,8}", 8),
    ) {
        let translated = if pattern.starts_with("(?u)") { pattern.clone() } else { re2::translate(&pattern).unwrap() };
        let reference = regex::Regex::new(&translated).unwrap();
        for text in texts {
            prop_assert_eq!(matches(&pattern, &text), Ok(reference.is_match(&text)), "{:?}", text);
        }
    }
}
