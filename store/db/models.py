"""The tables, for building queries. The migrations define and explain them."""

from typing import Any, ClassVar

from peewee import BlobField, BooleanField, FloatField, IntegerField, Model, SqliteDatabase, TextField

# peewee's query builders and expressions are untyped.
Text: Any = TextField
Integer: Any = IntegerField
Real: Any = FloatField
Blob: Any = BlobField
Boolean: Any = BooleanField


class Table(Model):
    select: ClassVar[Any]
    insert: ClassVar[Any]
    insert_from: ClassVar[Any]
    update: ClassVar[Any]
    delete: ClassVar[Any]
    alias: ClassVar[Any]

    class Meta:
        database = SqliteDatabase(None)  # the dialect only: a `Session` runs the queries
        primary_key = False


class Hub(Table):
    instance = Text()
    public_url = Text(null=True)
    url_chosen = Boolean()
    port = Integer(null=True)
    federation = Boolean()
    allow_http = Boolean()
    probes = Integer()
    indexed = Integer()
    runs = Integer()
    messages = Integer()
    deliveries = Integer()
    unresolved = Integer()


class Start(Table):
    id = Integer()
    name = Text()
    clock = Integer()


class Identity(Table):
    name = Text()
    kind = Text()
    address = Text(null=True)
    purpose = Text(null=True)
    model = Text(null=True)
    project = Text(null=True)
    machine = Text(null=True)
    seen = Text(null=True)
    unresolved = Integer()
    rejects = Integer()


class Credential(Table):
    id = Text()
    name = Text()
    hash = Blob()
    scopes = Text()
    created = Text()
    revoked = Text(null=True)
    parent = Text(null=True)


class Invite(Table):
    id = Text()
    hash = Blob()
    run = Text(null=True)
    agent = Text(null=True)
    made_by = Text()
    credential = Text(null=True)
    expires = Text()
    used_by = Text(null=True)


class Node(Table):
    name = Text()
    route = Text()
    state = Text()
    detail = Text(null=True)
    fingerprint = Text(null=True)
    host = Text(null=True)
    python = Text(null=True)
    low_space = Integer(null=True)


class Run(Table):
    id = Text()
    name = Text()
    state = Text()
    created = Text()
    source = Text(null=True)
    wake = Boolean()
    budget = Integer()
    paused = Boolean()
    finishing = Text(null=True)
    planned = Integer(null=True)
    resume = Text(null=True)
    roster = Integer()
    messages = Integer()


class Member(Table):
    run = Text()
    name = Text()
    label = Text(null=True)
    role = Text()
    state = Text()
    detail = Text(null=True)
    may_wake = Boolean()
    direct = Boolean()
    presence = Text(null=True)
    session = Text(null=True)


class Launch(Table):
    name = Text()
    run = Text()
    node = Text()
    instance = Text()
    record = Text()
    attempt = Integer()
    started = Integer()
    exit_code = Integer(null=True)
    granted_by = Text()
    credential = Text(null=True)
    expires = Text()
    waiting = Text(null=True)
    reject_waiting = Boolean()
    write_off = Text(null=True)
    stamp = Integer()
    refilled = Integer(null=True)
    origin = Text(null=True)


class Message(Table):
    id = Integer()
    run = Text()
    sender = Text()
    seq = Integer()
    ts = Text()
    type = Text()
    body = Text()
    audience = Text()
    subject = Text(null=True)
    reply_to = Text(null=True)
    thread = Integer(null=True)
    uid = Text()


class Search(Table):
    rowid = Integer()
    who = Text()
    words = Text()
    parts = Text()
    search = Text()  # FTS5 takes commands through a column with the table's name


class Delivery(Table):
    id = Integer()
    message = Integer()
    run = Text()
    recipient = Text()
    state = Text()
    since = Text()
    detail = Text(null=True)
    cancelling = Boolean()
    wake = Text(null=True)
    session = Text(null=True)
    write_off = Text(null=True)
    resolved = Boolean()


class Tally(Table):
    run = Text()
    state = Text()
    count = Integer()


class Backlog(Table):
    run = Text()
    recipient = Text()
    count = Integer()


class Pair(Table):
    run = Text()
    sender = Text()
    recipient = Text()
    count = Integer()


class Thread(Table):
    run = Text()
    last = Integer()
    root = Integer()
    replies = Integer()


class Traffic(Table):
    slot = Integer()
    minute = Text()
    count = Integer()


class Card(Table):
    run = Text()
    type = Text()
    key = Text()
    message = Integer()
    score = Real(null=True)


class Vote(Table):
    run = Text()
    re = Text()
    ranker = Text()
    score = Real()
    message = Integer()


class Board(Table):
    run = Text()
    type = Text()
    count = Integer()


class Rejection(Table):
    id = Integer()
    agent = Text()
    item = Text()
    key = Text(null=True)
    digest = Text()
    code = Text()
    message = Text()
    ts = Text()
    seen = Boolean()
    cleared = Boolean()


class Request(Table):
    sender = Text()
    key = Blob()
    content = Blob()
    message = Integer(null=True)
    rejection = Integer(null=True)
    agent = Text(null=True)


class Result(Table):
    id = Integer()
    caller = Text()
    key = Blob()
    content = Blob()
    answer = Blob()
    ts = Text()


class Event(Table):
    id = Integer()
    ts = Text()
    kind = Text()
    run = Text(null=True)
    subject = Text(null=True)
    state = Text(null=True)
    message = Integer(null=True)
    delivery = Integer(null=True)


class Concern(Table):
    id = Integer()
    kind = Text()
    subject = Text()
    run = Text(null=True)
    agent = Text(null=True)
    cause = Text()
    started = Text()
    ended = Text(null=True)


class Audit(Table):
    id = Integer()
    ts = Text()
    operator = Text()
    credential = Text(null=True)
    action = Text()
    target = Text()
    detail = Text(null=True)


class Archive(Table):
    run = Text()
    name = Text()
    output = Text()
    step = Text()
    manifest = Text(null=True)
    messages = Integer()
    started = Text()


class Shelved(Table):
    agent = Text()
    run = Text()
    node = Text()
    instance = Text()
    location = Text()
    digest = Text()
    copy = Text(null=True)


class Peer(Table):
    origin = Text()
    authority = Text()
    added = Text()
    trusted = Boolean()
    detail = Text(null=True)
    messages = Integer()
    unresolved = Integer()


class Outbound(Table):
    delivery = Integer()
    peer = Text()
    credential = Text(null=True)
    doubt = Integer()


class Received(Table):
    message = Integer()
    peer = Text()
    uri = Text(null=True)


class Sequence(Table):
    """SQLite's own record of the last id that each table gave out."""

    name = Text()
    seq = Integer()

    class Meta:  # pyright: ignore[reportIncompatibleVariableOverride]
        table_name = "sqlite_sequence"
