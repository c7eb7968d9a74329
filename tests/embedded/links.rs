//! Links between the Markdown pages lead somewhere, and so do the paths that pages and code mention.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::manual::{ROOT, files_under, split};

/// Every file of the repository that is text, with that text.
fn texts() -> Vec<(PathBuf, String)> {
    let files = files_under(Path::new(ROOT)).into_iter();
    files.filter_map(|file| Some((file.clone(), fs::read_to_string(file).ok()?))).collect()
}

fn is_page(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "md")
}

/// The targets of the links and images on a page, apart from those on other sites.
fn links(page: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in split(page).1 {
        for rest in line.split("](").skip(1) {
            targets.extend(rest.split(')').next().filter(|target| !target.contains("://")));
        }
    }
    targets
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = split(page).1.into_iter().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    headings.map(anchor).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.parent().unwrap().join(path) };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).iter().any(|known| known == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for (page, text) in texts().iter().filter(|(file, _)| is_page(file)) {
        for link in links(text).into_iter().filter(|link| !leads_somewhere(page, link)) {
            broken.push(format!("{}: {link}", page.display()));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_broken_link_is_seen() {
    assert_eq!(links("[a](a.md#b), [c](https://cel.dev)\n```\n[d](d.md)\n```\n![e](e.png)"), ["a.md#b", "e.png"]);
    assert_eq!(anchors("## `map` and Rengine's values\n```\n# a comment\n```"), ["map-and-rengines-values"]);
    let readme = Path::new(ROOT).join("README.md");
    assert!(leads_somewhere(&readme, "#try-it") && leads_somewhere(&readme, "docs/tutorial.md#run-it"));
    assert!(!leads_somewhere(&readme, "#nowhere") && !leads_somewhere(&readme, "nowhere.md"));
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs");
    let index = fs::read_to_string(docs.join("README.md")).unwrap();
    for page in files_under(&docs).iter().filter(|file| is_page(file) && !file.ends_with("README.md")) {
        let path = page.strip_prefix(&docs).unwrap().to_str().unwrap();
        assert!(links(&index).contains(&path), "docs/README.md does not list {path}");
    }
}

/// Error hints and comments send people to pages too.
#[test]
fn every_page_that_a_file_mentions_exists() {
    for (file, text) in texts() {
        for word in text.split(|c: char| !c.is_alphanumeric() && !"/.-_".contains(c)) {
            let path = word.trim_end_matches('.');
            if path.starts_with("docs/") && path.ends_with(".md") {
                assert!(Path::new(ROOT).join(path).exists(), "{} mentions {path}", file.display());
            }
        }
    }
}

#[test]
fn every_path_in_the_maps_of_the_code_exists() {
    for page in ["CONTRIBUTING.md", "docs/architecture.md"] {
        let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
        let prose = split(&text).1.join(" ");
        let quoted = prose.split('`').skip(1).step_by(2);
        let paths: Vec<_> = quoted.filter(|code| code.contains('/') && !code.contains([' ', '<'])).collect();
        assert!(!paths.is_empty(), "{page} names no paths");
        for path in paths {
            assert!(Path::new(ROOT).join(path).exists(), "{page} names {path}");
        }
    }
}
