"""Listing the keys and value offsets of an LMDB file by reading only its B-tree.

Since version 2, the lmdb package validates the first page of each value that its cursor visits.
That costs one disk read for each of LSUN's 9.9 million images, of which a subset uses 3%. The
tree has about 50 times fewer leaf pages, and the kernel can prefetch them concurrently.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from pconv.data.file_entries import prefetch_range

MAGIC = struct.pack("<I", 0xBEEFC0DE)
BRANCH_PAGE = 1  # A page flag.
LEAF_PAGE = 2  # A page flag.
OVERFLOW_NODE = 1  # A node flag: the value is too large for the leaf, and has separate pages.
MAX_DEPTH = 32
# A meta page, starting at the magic number: the page size, the main tree's entry count and root
# page, the last page, and the transaction ID.
META_STRUCT = struct.Struct("<24x I 44x 32x Q Q Q Q")
# A node header: the value size, the flags, and the key size. In a branch page, the first two are
# the low and high bits of the child's page number.
NODE_STRUCT = struct.Struct("<I H H")

Node = tuple[int, int, int, int]  # The key's offset in the page, and the fields of NODE_STRUCT.
Leaf = list[tuple[bytes, int, int]]  # Each key, with the file offset and length of its value.


class LmdbIndex:
    """Raises ValueError or struct.error if the file is not an intact 64-bit LMDB."""

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        first_bytes = os.pread(self._descriptor, 256, 0)
        self._header_size = first_bytes.find(MAGIC)  # The magic number follows the page header.
        if self._header_size not in (16, 24):  # LMDB 0.9 and 1.0.
            raise ValueError("the magic number is missing")
        self._page_size = META_STRUCT.unpack_from(first_bytes, self._header_size)[0]
        if not 256 <= self._page_size <= 65536:
            raise ValueError(f"the page size {self._page_size} is invalid")
        meta_pages = [
            META_STRUCT.unpack_from(self._read_page(page_number), self._header_size)
            for page_number in (0, 1)
        ]
        latest_meta = max(meta_pages, key=lambda meta: meta[-1])
        _, self.entry_count, self._root_page, last_page, _ = latest_meta
        self._page_count = last_page + 1
        if os.fstat(self._descriptor).st_size < self._page_count * self._page_size:
            raise ValueError("the last pages are missing")

    def iter_leaves(self) -> Iterator[Leaf]:
        """Yield the entries of each leaf page, in key order."""
        if not self.entry_count:
            return
        listed_count = 0
        for leaf in self._iter_subtree(self._root_page, depth=1, visited_pages=set()):
            listed_count += len(leaf)
            yield leaf
        if listed_count != self.entry_count:
            raise ValueError(f"the tree has {listed_count:,} of {self.entry_count:,} entries")

    def _read_page(self, page_number: int) -> bytes:
        return os.pread(self._descriptor, self._page_size, page_number * self._page_size)

    def _parse_page(self, page: bytes) -> tuple[int, list[Node]]:
        """Return the flags and the nodes of a page."""
        flags, offsets_end = struct.unpack_from("<HH", page, self._header_size - 6)
        # Offsets are relative to the page in LMDB 0.9, and to the end of its header in 1.0.
        base = 0 if self._header_size == 16 else self._header_size
        node_count = (base + offsets_end - self._header_size) // 2
        offsets = struct.unpack_from(f"<{node_count}H", page, self._header_size)
        nodes = [
            (base + offset + NODE_STRUCT.size, *NODE_STRUCT.unpack_from(page, base + offset))
            for offset in offsets
        ]
        return flags, nodes

    def _parse_leaf(self, page_number: int, page: bytes, nodes: list[Node]) -> Leaf:
        leaf = []
        for key_start, value_size, flags, key_size in nodes:
            key_end = key_start + key_size
            if flags == OVERFLOW_NODE:
                overflow_page = int.from_bytes(page[key_end : key_end + 8], "little")
                value_offset = overflow_page * self._page_size + self._header_size
            else:
                value_offset = page_number * self._page_size + key_end
            if value_offset + value_size > self._page_count * self._page_size:
                raise ValueError(f"page {page_number} is corrupt")
            leaf.append((page[key_start:key_end], value_offset, value_size))
        return leaf

    def _iter_subtree(
        self, page_number: int, depth: int, visited_pages: set[int]
    ) -> Iterator[Leaf]:
        if page_number in visited_pages or page_number >= self._page_count or depth > MAX_DEPTH:
            raise ValueError("the tree is corrupt")
        visited_pages.add(page_number)
        page = self._read_page(page_number)
        flags, nodes = self._parse_page(page)
        if flags == BRANCH_PAGE:
            children = [low_bits | high_bits << 32 for _, low_bits, high_bits, _ in nodes]
            for child in children:
                prefetch_range(self._descriptor, child * self._page_size, self._page_size)
            for child in children:
                yield from self._iter_subtree(child, depth + 1, visited_pages)
        elif flags == LEAF_PAGE and nodes:
            yield self._parse_leaf(page_number, page, nodes)
        else:
            raise ValueError(f"page {page_number} is corrupt")
