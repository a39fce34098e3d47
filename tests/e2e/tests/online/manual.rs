//! The manual says what the product does.

use std::path::PathBuf;

use pvepipe_e2e::{KEY, Lab, repo};
use pvepipe_record::Code;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(repo().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([repo().join("README.md")]).map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn page(name: &str) -> String {
    std::fs::read_to_string(repo().join("docs").join(name)).unwrap()
}

#[test]
fn every_sh_block_runs() {
    let mut blocks = 0;
    for (path, text) in pages() {
        let lab = Lab::default();
        lab.sh(&format!(r#"ln -s "$EXAMPLES" examples; mkdir .ssh; echo '{KEY}' >.ssh/id_ed25519.pub"#)).ok();
        for block in text.split("\n```sh\n").skip(1).map(|rest| rest.split("\n```").next().unwrap()) {
            println!("{}:\n{block}", path.display());
            lab.sh(&format!("unset TF_VAR_ssh_authorized_key; {block}")).ok();
            blocks += 1;
        }
    }
    assert!(blocks > 10);
}

#[test]
fn the_table_of_error_codes_is_the_codes() {
    let text = page("troubleshooting.md");
    let rows = text.split("## Other").next().unwrap().lines().filter(|line| line.starts_with("| `"));
    let listed: Vec<_> = rows
        .map(|row| row.split(" | ").map(|cell| cell.trim_matches(['|', ' ']).to_lowercase()).collect::<Vec<_>>())
        .collect();
    let expected = Code::ALL.iter().map(|code| (format!("`{}`", code.as_str()), code.remedy().to_lowercase()));
    assert_eq!(
        listed.iter().map(|cells| (cells[0].clone(), cells[2].clone())).collect::<Vec<_>>(),
        expected.collect::<Vec<_>>()
    );
}

#[test]
fn the_record_page_names_every_field() {
    let (text, schema) = (page("record.md"), pvepipe_record::schema());
    let parts = [
        "Image",
        "CloneOptions",
        "Disk",
        "Mount",
        "Nic",
        "CloudInit",
        "Seed",
        "Snippet",
        "Status",
        "Change",
        "Note",
        "K3s",
        "K3sFinding",
    ];
    for object in parts.map(|part| &schema["$defs"][part]).into_iter().chain([&schema]) {
        for field in object["properties"].as_object().unwrap().keys() {
            assert!(text.contains(&format!("`{field}`")), "{field}");
        }
    }
}

/// Markdown renderers drop a heading's punctuation.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn every_link_leads_somewhere() {
    for (path, text) in pages() {
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            let has_heading = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", path.display());
        }
    }
}

#[test]
fn the_transcript_in_the_readme_is_what_the_commands_print() {
    let readme = std::fs::read_to_string(repo().join("README.md")).unwrap();
    let transcript = readme.split("```console\n$ ").nth(1).unwrap().split("```").next().unwrap();
    let lab = Lab::default();
    for (command, shown) in transcript.split("$ ").map(|part| part.split_once('\n').unwrap()) {
        assert_eq!(lab.sh(command).ok().stderr, shown);
    }
}
