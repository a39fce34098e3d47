//! A table for a terminal.

/// A line for each row. The last column is not padded, so it may hold colour.
pub fn lines<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..COLUMNS - 1).map(width).collect();
    let line = |row: &[String; COLUMNS]| {
        let padded: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect();
        padded + &row[COLUMNS - 1]
    };
    rows.iter().map(line).collect()
}

/// `-` for nothing. Text from a server must not drive the terminal.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string().replace(char::is_control, " "))
}
