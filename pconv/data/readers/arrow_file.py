"""Arrow IPC files, as `datasets.save_to_disk` writes them, with the interface of `ParquetFile`."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

FILE_SIGNATURE = b"ARROW1"  # The stream format has no signature.


class ArrowFile:
    """The file is memory-mapped, so columns that are not used are not read."""

    def __init__(self, path: Path) -> None:
        with pa.memory_map(str(path)) as file:
            self._buffer = file.read_buffer()
        self._is_stream = self._buffer[: len(FILE_SIGNATURE)].to_pybytes() != FILE_SIGNATURE
        open_reader = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
        self._reader = open_reader(self._buffer)
        self.schema_arrow: pa.Schema = self._reader.schema

    def iter_stored_batches(self) -> Iterator[pa.RecordBatch]:
        if self._is_stream:
            return iter(pa.ipc.open_stream(self._buffer))
        return map(self._reader.get_batch, range(self._reader.num_record_batches))

    def iter_batches(
        self, batch_size: int, columns: list[str], use_threads: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """A nested column, such as "image.path", selects its top-level column."""
        names = [
            name if name in self.schema_arrow.names else name.rpartition(".")[0] for name in columns
        ]
        for stored_batch in self.iter_stored_batches():
            batch = stored_batch.select(list(dict.fromkeys(names)))
            batch.validate(full=True)  # Corrupt offsets would otherwise crash the process.
            for start in range(0, len(batch), batch_size):
                yield batch.slice(start, batch_size)
