//! Keeps out of every commit the rows that HBase would refuse. One such row would fail each later run too.
//!
//! The stages bound what they make, so this finds rows only in an outbox that the first release left behind.

use weir_executor::alert::Alert;
use weir_schemas::packed::Cells;
use weir_schemas::rows::{Rows, Write};
use weir_schemas::stored::types;
use weir_schemas::table::TableRole;

/// HBase's limits, less room for a salt byte, and for the key and column that count towards a cell.
const MAX_KEY_BYTES: usize = 32_766;
const MAX_CELL_BYTES: usize = (10 << 20) - (64 << 10);

fn fits(write: &Write<'_>) -> bool {
    write.key.len() <= MAX_KEY_BYTES && write.cells.len().max(write.state.len()) <= MAX_CELL_BYTES
}

/// Cuts the alerts that are too large, and leaves out any other row that is. The log names each.
pub(super) fn enforce(rows: &mut Rows) {
    if rows.iter().all(|write| fits(&write)) {
        return;
    }
    let mut kept = Rows::new(rows.table.clone());
    for write in rows.iter() {
        if fits(&write) {
            kept.push(write);
            continue;
        }
        let key: String = String::from_utf8_lossy(write.key).chars().take(100).collect();
        let (table, bytes) = (&rows.table.name, write.key.len() + write.cells.len() + write.state.len());
        if keep_cut_alert(write, &mut kept) {
            tracing::warn!(
                "the row {key} of {table} has {bytes} bytes, too many for HBase, so its longest texts are cut"
            );
        } else {
            tracing::warn!("the row {key} of {table} has {bytes} bytes or a key too long for HBase, so it is skipped");
        }
    }
    *rows = kept;
}

/// False if the row is no alert, or is too large even when it is cut.
fn keep_cut_alert(write: Write<'_>, kept: &mut Rows) -> bool {
    let alert = match kept.table.role {
        TableRole::Alerts => Alert::of_join_row(Cells::new(write.cells)),
        TableRole::System => types::NOTICE.decode::<Alert>(write.state).ok(),
        _ => None,
    };
    let Some(mut alert) = alert else { return false };
    alert.fit();
    let mut cut = Rows::new(kept.table.clone());
    if cut.table.role == TableRole::Alerts {
        alert.write(&mut cut);
    } else {
        cut.push(Write { state: &types::NOTICE.encode(&alert), ..write });
    }
    let is_kept = fits(&cut.get(0));
    if is_kept {
        kept.push(cut.get(0));
    }
    is_kept
}
