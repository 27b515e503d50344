use std::fs;

use pitguard_journal::{Anchor, Directory, Error, FileId};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::*;

#[test]
fn lines_chain_across_files_as_an_outside_reader_would_check_them() {
    let home = tempfile::tempdir().unwrap();
    two_files(Directory::new(home.path().join("audit")));
    let read = |name: &str| fs::read_to_string(home.path().join(name)).unwrap();
    let text = read("audit/000000000001.jsonl") + &read("audit/000000000005.jsonl");
    assert!(text.starts_with(
        r#"{"seq":1,"ts":"2027-01-15T08:00:00.000000Z","type":"checkpoint","format_version":2,"state":[],"prev":"000"#
    ));

    let mut prev = "0".repeat(64);
    for (line, seq) in text.lines().zip(1..) {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!(record["seq"], seq);
        assert_eq!(record["prev"], prev);
        prev = hex::encode(Sha256::digest(line.rsplit_once(r#","hash":""#).unwrap().0));
        assert_eq!(record["hash"], prev);
    }
    assert_eq!(read("audit.head"), format!("8:{prev}\n"));
    assert_eq!(fs::read_dir(home.path().join("audit")).unwrap().count(), 2);
}

#[test]
fn raw_json_with_line_breaks_stays_one_record() {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "raw")]
    struct Raw {
        body: Box<RawValue>,
    }
    let (mut journal, _) = open(Memory::new());
    let body = RawValue::from_string("{\r\n\"a\":\"\\n\"\n,\"hash\":\"x\"}".into()).unwrap();
    journal.append(at(1), &Raw { body }).unwrap();
    journal.sync().unwrap();
    let verdict = verify(journal.storage(), None, |_, _| {}).unwrap();
    assert_eq!((verdict.records, verdict.faults), (2, vec![]));
}

#[test]
fn a_value_that_is_no_record_is_refused_and_leaves_no_trace() {
    let mut journal = two_files(Memory::new());
    assert!(journal.append(at(7), &[1]).is_err());
    assert_eq!((journal.last().seq, journal.unsynced_bytes()), (8, 0));
}

#[test]
fn a_newer_format_is_not_mistaken_for_damage() {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "checkpoint")]
    struct Future {
        format_version: u32,
    }
    let mut journal = two_files(Memory::new());
    let mut disk = journal.storage().clone();
    let length = disk.size(FileId(5)).unwrap() as usize;
    journal.append(at(7), &Future { format_version: 3 }).unwrap();
    journal.sync().unwrap();
    disk.create(FileId(9), &disk.durable(FileId(5), length)).unwrap();
    let error = Journal::open(disk, at(8), apply).unwrap_err();
    assert!(matches!(error, Error::NewerFormat { found: 3, .. }), "{error}");
}

#[test]
fn anchors_read_as_people_paste_them() {
    let anchor = two_files(Memory::new()).last();
    assert_eq!(format!(" {anchor}\r\n").to_uppercase().parse(), Ok(anchor));
    let hash = anchor.hash;
    for bad in ["", "8", "8:abc", &format!("-8:{hash}"), &format!("{}:{hash}", u64::MAX)] {
        assert!(bad.parse::<Anchor>().is_err(), "{bad}");
    }
}
