-- Boxes and outlines are in upright pixels of the source. Frames are the source's own, from 0.
-- `content` is the digest of a file's bytes. A path that is not valid UTF-8 is stored as a blob.

-- The fishjax version, the model's digest, the settings, the classes and the next track number.
CREATE TABLE properties (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON.
);

-- WHAT THE MODEL FOUND. It is keyed by content, so it follows a file that is renamed or moved.

-- A content gets its row here once its last frame is stored.
CREATE TABLE results (
    content TEXT PRIMARY KEY,
    is_video INTEGER NOT NULL,
    seconds REAL NOT NULL,
    interval REAL NOT NULL,  -- The mean time between sampled frames; 0 for a still.
    track_count INTEGER NOT NULL
);

CREATE TABLE frames (
    content TEXT NOT NULL,
    frame INTEGER NOT NULL,
    time REAL NOT NULL,
    height INTEGER NOT NULL,
    width INTEGER NOT NULL,
    PRIMARY KEY (content, frame)
) WITHOUT ROWID;

CREATE TABLE detections (
    content TEXT NOT NULL,
    frame INTEGER NOT NULL,
    position INTEGER NOT NULL,  -- In the order that the model gave them.
    track INTEGER NOT NULL,  -- From 0 in each content. Add files.first_track for its number.
    score REAL NOT NULL,  -- The final score, which takes the whole track into account.
    model_score REAL NOT NULL,  -- The model's score in this frame alone.
    x REAL NOT NULL,
    y REAL NOT NULL,
    w REAL NOT NULL,
    h REAL NOT NULL,
    votes TEXT NOT NULL,  -- JSON: [class, score] pairs, best first.
    area REAL,  -- A detector gives no area, length or outline.
    length REAL,
    outline BLOB,  -- x, y pairs in tenths of a pixel, as little-endian 32-bit integers.
    appearance BLOB,  -- A few bytes of its colours, with which tracking resumes. NULL in a still.
    PRIMARY KEY (content, frame, position)
) WITHOUT ROWID;
CREATE INDEX detections_by_track ON detections (content, track, frame);

CREATE TABLE tracks (
    content TEXT NOT NULL,
    track INTEGER NOT NULL,
    class INTEGER NOT NULL,  -- The class with the most votes.
    frames INTEGER NOT NULL,
    mean_score REAL NOT NULL,  -- Of model_score.
    PRIMARY KEY (content, track)
) WITHOUT ROWID;

-- The best few square pictures of a track. A later one is a better one.
CREATE TABLE crops (
    content TEXT NOT NULL,
    track INTEGER NOT NULL,
    frame INTEGER NOT NULL,
    jpeg BLOB NOT NULL,
    PRIMARY KEY (content, track, frame)
);

-- The mask of a still.
CREATE TABLE masks (
    content TEXT PRIMARY KEY,
    png BLOB NOT NULL
);

-- Embeddings, guesses and previews are made when first needed, and can be made again.
CREATE TABLE embeddings (
    content TEXT NOT NULL,
    track INTEGER NOT NULL,
    vector BLOB NOT NULL,  -- Little-endian 32-bit floats.
    PRIMARY KEY (content, track)
);

-- One row: the suggested species of all tracks.
CREATE TABLE guesses (
    inputs TEXT NOT NULL,  -- The digest of the names and files that they were made from.
    species TEXT NOT NULL,  -- JSON.
    arrays BLOB NOT NULL  -- NumPy's .npz, with `tracks`, `indices` into species, and `chances`.
);

CREATE TABLE previews (
    content TEXT NOT NULL,
    frame INTEGER NOT NULL,
    jpeg BLOB NOT NULL,
    PRIMARY KEY (content, frame)
);

-- WHICH FILES THE SURVEY COVERS.

-- What each path held when it was last read, so that an unchanged file is not read again.
CREATE TABLE sources (
    path TEXT PRIMARY KEY,
    stamp TEXT NOT NULL,  -- Its size and its times of change.
    content TEXT,  -- NULL if it could not be read.
    failure TEXT  -- Why it has no result.
);

-- A row follows its file through renames and moves, and is never deleted.
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,  -- Its path under --data.
    path TEXT NOT NULL,
    content TEXT,
    first_track INTEGER,  -- NULL until it has a result.
    present INTEGER NOT NULL,  -- 0 once it is removed from the footage.
    former_names TEXT NOT NULL DEFAULT '[]'  -- JSON.
);
CREATE INDEX files_by_first_track ON files (first_track);

-- WHAT PEOPLE DECIDED. Rows are only ever added, and the newest one holds.

-- `kind` is one of these.
--   name      gives `species` to a whole track. `details` has `anchors`, a few of its frames and
--             boxes, by which it is found among the tracks of another model.
--   snapshot  precedes a frame's first correction. A `keep` row follows for each fish that counted.
--   add       puts a fish in one frame, and `delete` takes one out.
--   rename    gives `species` to a fish of one frame and to its track, except in corrected frames.
--   confirm   says that the frame holds exactly its fish of `species`.
--   verify    says that no frame beats this one. `details` has that `maxn`, and what was counted.
--   measure   gives a fish its stereo length. `details` has the `points`, unless it removes one.
--   undo      withdraws the rows of `action`, and `redo` restores them. These two have no place.
CREATE TABLE edits (
    id INTEGER PRIMARY KEY,
    action INTEGER,  -- Rows that were made together share it. A snapshot has none.
    kind TEXT NOT NULL,
    content TEXT,
    frame INTEGER,
    x REAL,
    y REAL,
    w REAL,
    h REAL,
    track INTEGER,  -- The fish's number in tracks.csv at the time.
    species TEXT,
    details TEXT,  -- JSON.
    origin TEXT NOT NULL,  -- 'app', 'table' for --names, or 'file' for --edits.
    author TEXT NOT NULL,
    time TEXT NOT NULL  -- UTC, in ISO 8601.
);
CREATE INDEX edits_by_track ON edits (track);
CREATE INDEX edits_by_action ON edits (action);
CREATE INDEX undos ON edits (action, id) WHERE content IS NULL;

CREATE TABLE user_tables (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,  -- The flag that gave it, such as 'deployments' or 'species'.
    path TEXT,
    bytes BLOB,  -- NULL clears the table.
    file_ids TEXT NOT NULL,  -- JSON: files.id by the name that each file had at the time.
    author TEXT NOT NULL,
    time TEXT NOT NULL
);

CREATE TRIGGER edits_are_never_changed BEFORE UPDATE ON edits
BEGIN SELECT RAISE(ABORT, 'edits is append-only'); END;
CREATE TRIGGER edits_are_never_deleted BEFORE DELETE ON edits
BEGIN SELECT RAISE(ABORT, 'edits is append-only'); END;
CREATE TRIGGER user_tables_are_never_changed BEFORE UPDATE ON user_tables
BEGIN SELECT RAISE(ABORT, 'user_tables is append-only'); END;
CREATE TRIGGER user_tables_are_never_deleted BEFORE DELETE ON user_tables
BEGIN SELECT RAISE(ABORT, 'user_tables is append-only'); END;

-- WHAT FISHJAX WROTE. A file with any other digest has been edited.

CREATE TABLE outputs (
    name TEXT NOT NULL,  -- Its path under the workdir.
    digest TEXT NOT NULL,
    pending INTEGER NOT NULL,  -- 1 while it is being put in place or removed.
    inputs TEXT,  -- The digest of what it was made from, if it is slow to make.
    PRIMARY KEY (name, digest)
);

-- STEREO. Both tables are keyed by the content of the left camera's file.

CREATE TABLE stereo_pairs (
    content TEXT PRIMARY KEY,
    inputs TEXT NOT NULL,  -- The digest of both cameras' files, the rig and any given offset.
    rig TEXT NOT NULL,  -- JSON: each camera's projection matrix, picture size and distortion.
    chapters TEXT NOT NULL,  -- JSON: the right camera's files, with their starts and lengths.
    time_offset REAL NOT NULL,  -- The time in the right recording at which this file starts.
    problem TEXT,  -- Why no fish of the file can be measured.
    is_measured INTEGER NOT NULL
);

-- A few frames of each track. Lengths are computed from the points when they are read.
CREATE TABLE measurements (
    content TEXT NOT NULL,
    frame INTEGER NOT NULL,
    track INTEGER NOT NULL,  -- As in `detections`.
    chapter INTEGER,  -- An index into stereo_pairs.chapters.
    right_frame INTEGER,
    points TEXT,  -- JSON: in each picture, x and y of the snout, the tail's base and its fork.
    reason TEXT,  -- Why there are no points.
    PRIMARY KEY (content, track, frame)
) WITHOUT ROWID;
