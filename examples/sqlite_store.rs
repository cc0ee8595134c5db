//! An array that lives in an SQLite table of `(array id, chunk id, bytes)`, and a program that runs on it.

use std::sync::Mutex;

use dimstack::{Array, ChunkStore, Code, ElementType, Error, Program, Proxy, Result};
use rusqlite::{Connection, params, params_from_iter};

struct SqliteStore {
    database: Mutex<Connection>,
    array_id: i64,
    element: ElementType,
    shape: Vec<usize>,
    chunk_shape: Vec<usize>,
}

fn failed(error: rusqlite::Error) -> Error {
    Error::new(Code::Io, format!("SQLite: {error}"))
}

impl SqliteStore {
    fn save(
        database: Connection,
        array_id: i64,
        array: &Array,
        chunk_shape: &[usize],
    ) -> Result<Self> {
        let table = "CREATE TABLE IF NOT EXISTS chunks (array_id, chunk_id, bytes, PRIMARY KEY (array_id, chunk_id))";
        database.execute(table, []).map_err(failed)?;
        for (chunk_id, chunk) in array.chunks(chunk_shape)? {
            database
                .execute(
                    "INSERT INTO chunks VALUES (?, ?, ?)",
                    params![array_id, chunk_id as i64, chunk.to_le_bytes()?],
                )
                .map_err(failed)?;
        }
        Ok(Self {
            database: Mutex::new(database),
            array_id,
            element: array.element(),
            shape: array.shape().into(),
            chunk_shape: chunk_shape.into(),
        })
    }
}

impl ChunkStore for SqliteStore {
    fn element(&self) -> ElementType {
        self.element
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn chunk_shape(&self) -> &[usize] {
        &self.chunk_shape
    }

    /// One query for the whole batch, whose ids are already in order.
    fn fetch(&self, ids: &[u64]) -> Result<Vec<Array>> {
        let database = self.database.lock().expect("no fetch panics");
        let marks = vec!["?"; ids.len()].join(", ");
        let query = format!(
            "SELECT bytes FROM chunks WHERE array_id = ? AND chunk_id IN ({marks}) ORDER BY chunk_id"
        );
        let mut statement = database.prepare(&query).map_err(failed)?;
        let values =
            params_from_iter([self.array_id].into_iter().chain(ids.iter().map(|&id| id as i64)));
        let rows = statement.query_map(values, |row| row.get::<_, Vec<u8>>(0)).map_err(failed)?;
        rows.map(|bytes| {
            let bytes = bytes.map_err(failed)?;
            Array::from_le_bytes(self.element, [bytes.len() / self.element.size()], &bytes)
        })
        .collect()
    }
}

/// A corner of the numbers below 10,000 as a square, and the sums of its last three columns.
fn corner_and_sums() -> Result<(Array, Array)> {
    let square = Array::from_vec([100, 100], (0..10_000i32).collect())?;
    let proxy = Proxy::new(SqliteStore::save(
        Connection::open_in_memory().map_err(failed)?,
        1,
        &square,
        &[16, 16],
    )?)?;
    let corner = proxy.subset(0, 98.., 1)?.subset(1, ..2, 1)?.resolve()?;
    Ok((corner, Program::parse("MAP :slice(-3) RET :sum")?.run([("x", proxy)])?.into_array()?))
}

fn main() -> Result<()> {
    let (corner, sums) = corner_and_sums()?;
    println!("{corner}\n{sums}");
    Ok(())
}

#[test]
fn reads_what_was_stored() {
    let (corner, sums) = corner_and_sums().unwrap();
    assert_eq!(corner.to_vec::<i32>().unwrap(), [9800, 9801, 9900, 9901]);
    assert_eq!(sums.to_vec::<i64>().unwrap(), [504_700, 504_800, 504_900]);
}
