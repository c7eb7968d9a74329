//! Reads the first rows of a scan in one region, and leaves no scanner open.

use super::cell_block;
use super::messages::{RegionSpecifier, Scan, ScanRequest, ScanResponse};
use super::regions::Region;
use super::servers::{Attempt, Fault, Servers};
use crate::hbase::transport::RawRow;

const ANSWER_BYTES: u64 = 8 << 20;

/// Adds rows until there are `limit`, or the scan or the region ends. After a fault, the rows that were added are whole.
pub fn read(
    servers: &Servers,
    table: &str,
    region: &Region,
    scan: Scan,
    limit: usize,
    rows: &mut Vec<RawRow>,
) -> Attempt<()> {
    let call = |request: &ScanRequest| servers.call::<ScanResponse>(&region.server, table, "Scan", request, &[]);
    let mut request = ScanRequest {
        region: Some(RegionSpecifier::named(&region.name)),
        scan: Some(Scan { max_result_size: ANSWER_BYTES, ..scan }),
        // A server sends heartbeats only to a client that also takes parts of rows.
        client_handles_partials: true,
        client_handles_heartbeats: true,
        ..ScanRequest::default()
    };
    let mut partial: Option<RawRow> = None;
    loop {
        request.number_of_rows = (limit - rows.len()) as u32;
        request.limit_of_rows = request.number_of_rows;
        let answer = call(&request)?;
        let (response, mut block) = (&answer.message, answer.cell_block());
        for (place, cells) in response.cells_per_result.iter().enumerate() {
            let mut row = cell_block::read_row(&mut block, *cells).ok_or_else(|| Fault::garbled(&region.server))?;
            match partial.take() {
                Some(earlier) if earlier.key == row.key => row.cells.insert_many(0, earlier.cells),
                // A row may be marked as a part and have no more.
                earlier => rows.extend(earlier),
            }
            if response.partial_flag_per_result.get(place) == Some(&true) {
                partial = Some(row);
            } else {
                rows.push(row);
            }
        }
        // In both cases the server has closed the scanner.
        let has_ended = response.more_results == Some(false) || response.more_results_in_region == Some(false);
        if has_ended || rows.len() >= limit {
            rows.extend(partial);
            rows.truncate(limit);
            if !has_ended {
                // If this fails, the scanner's lease runs out in a minute.
                let _ = call(&ScanRequest {
                    scanner_id: Some(response.scanner_id),
                    close_scanner: true,
                    ..ScanRequest::default()
                });
            }
            return Ok(());
        }
        let next_call_seq = Some(request.next_call_seq.map_or(0, |last| last + 1));
        request =
            ScanRequest { region: None, scan: None, scanner_id: Some(response.scanner_id), next_call_seq, ..request };
    }
}
