"""From the text of a query or of a rule to a syntax tree, within limits."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlglot import Dialect, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from tierce.errors import InputError

Node = exp.Expr
MAX_LENGTH = 50_000
MAX_NESTING = 30
MAX_ALIAS = 200  # characters. JSON repeats a name on every row, and a stored answer is free

_MAX_DEPTH = 100
# The parser backtracks, and without a limit would take exponential time on some short texts.
_MAX_NODES = 10_000  # made, and perhaps thrown away, beyond three for each token
_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.FROM, TokenType.L_PAREN)
_OPENS = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE)
_CLOSES = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END)
_TOO_DEEP = (
    f"The SQL is nested past the limit of {MAX_NESTING} levels of brackets, or {_MAX_DEPTH} of "
    "operators. Flatten it."
)


class TooDeepError(InputError):
    pass


def parse(sql: str) -> Node:
    if not isinstance(sql, str):
        raise InputError(f"A query is SQL as text, not {type(sql).__name__}.")
    if len(sql) > MAX_LENGTH:
        raise InputError(
            f"The SQL has {len(sql):,} characters, over the limit of {MAX_LENGTH:,}. "
            "Put long lists in a public lookup table."
        )
    if "\0" in sql or sql != sql.encode(errors="replace").decode():
        raise InputError("The SQL has a character that is not text. Retype it.")
    dialect = DuckDB()
    with _plain_errors():
        tokens = _one_statement(dialect.tokenize(sql.removeprefix("\ufeff")))
        (tree,) = dialect.parser(max_nodes=_MAX_NODES + 3 * len(tokens)).parse(tokens, sql)
    assert tree is not None
    _check_depth(tree)
    _check_aliases(tree)
    return tree


def parse_condition(sql: str) -> Node:
    """In standard SQL, as a CHECK constraint is written."""
    dialect = Dialect()
    with _plain_errors():
        tokens = dialect.tokenize(sql)
        parser = dialect.parser(max_nodes=_MAX_NODES + 3 * len(tokens))
        trees = parser.parse_into(exp.Condition, tokens, sql)
    if len(trees) != 1 or trees[0] is None:
        raise InputError("The SQL is not one condition.")
    return trees[0]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ParseError as error:
        if isinstance(error.__context__, RecursionError):
            raise TooDeepError(_TOO_DEEP) from None
        if any("AST nodes" in each["description"] for each in error.errors):
            raise TooDeepError(
                "The SQL is past the limit of work to read it. Nest less, and give each JOIN an ON."
            ) from None
        where = error.errors[0] if error.errors else {}
        near = f" near {where['highlight']!r}, on line {where['line']}" if where else ""
        raise InputError(f"The SQL has a syntax error{near}.") from None
    except SqlglotError:
        raise InputError("The SQL has a quote or a comment that is not closed.") from None
    except RecursionError:
        raise TooDeepError(_TOO_DEEP) from None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise InputError("The SQL gives a function the wrong arguments.") from None


def text_of(node: Node, most: int = 80) -> str:
    text = node.sql(dialect="duckdb", comments=False)
    return text if len(text) <= most else f"{text[: most - 3]}..."


def unsupported(node: Node, advice: str) -> InputError:
    return InputError(f"{text_of(node)} is not supported. {advice}")


def allow_only(node: Node, *parts: str) -> None:
    """A clause that would be ignored would make the answer wrong."""
    for name, part in node.args.items():
        if part and name not in parts:
            clause = name.strip("_").upper().replace("_", " ")
            raise InputError(f"{clause} is not supported in {text_of(node)}. Leave it out.")


def bare(node: Node) -> Node:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def _one_statement(tokens: list[Token]) -> list[Token]:
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or tokens[0].token_type not in _STARTS:
        raise InputError("A query is a SELECT statement, such as SELECT COUNT(*) FROM data.")
    depth = 0
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise InputError("Give one statement as a query. Several queries can share a budget.")
        depth = max(depth + (token.token_type in _OPENS) - (token.token_type in _CLOSES), 0)
        if depth > MAX_NESTING:
            raise TooDeepError(_TOO_DEEP)
    return tokens


def _check_depth(tree: Node) -> None:
    """A long chain of ANDs, or of ORs, counts as one level."""
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > _MAX_DEPTH:
            raise TooDeepError(_TOO_DEEP)
        for child in node.iter_expressions():
            is_chain = isinstance(node, exp.And | exp.Or) and type(child) is type(node)
            pending.append((child, depth + (not is_chain)))


def _check_aliases(tree: Node) -> None:
    names = [each.alias for each in tree.find_all(exp.Alias)]
    names += [column.name for each in tree.find_all(exp.TableAlias) for column in each.columns]
    if len(name := max(names, key=len, default="")) > MAX_ALIAS:
        raise InputError(
            f"The alias {name[:20]!r}... has {len(name):,} characters, over the limit of "
            f"{MAX_ALIAS}. Shorten it."
        )
