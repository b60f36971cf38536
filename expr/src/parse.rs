//! A precedence-climbing parser that takes C's and Python's spelling of each operator.

use regex::regex;

use super::tree::{Dialect, ExprError, MAX_DEPTH, MAX_LENGTH, Node, Op};
use crate::value::{IntegerTooLarge, Value};

const CONDITIONAL: u8 = 1;
const OR: u8 = 2;
const AND: u8 = 3;
const NOT: u8 = 4;
const COMPARISON: u8 = 5;
const UNARY: u8 = 11;
const POWER: u8 = 12;

pub(super) fn parse(text: &str, names: &[String], dialect: Dialect) -> Result<Node, ExprError> {
    if text.len() > MAX_LENGTH {
        return Err(ExprError::TooLarge);
    }
    let token = regex!(
        r#"(?-u:[0-9.]+[eE][-+][0-9]+|[\w.]+)|'[^']*'|"[^"]*"|\*\*|//|<<|>>|&&|\|\||[<>=!]=|[^ \t\r\n]"#
    );
    let tokens: Vec<_> = token.find_iter(text).map(|token| token.as_str()).collect();
    let mut parser = Parser { tokens: &tokens, names, dialect, depth: 0 };
    let root = parser.expression(0)?;
    match parser.tokens.first() {
        None => Ok(root),
        Some(token) => Err(unexpected(token)),
    }
}

struct Parser<'a> {
    tokens: &'a [&'a str],
    names: &'a [String],
    dialect: Dialect,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Result<&'a str, ExprError> {
        let token = self.tokens.split_off_first();
        token.copied().ok_or_else(|| ExprError::Syntax("the expression ends too early".into()))
    }

    fn eat(&mut self, token: &str) -> bool {
        self.tokens.first() == Some(&token) && self.next().is_ok()
    }

    fn expect(&mut self, wanted: &str) -> Result<(), ExprError> {
        match self.next()? {
            token if token == wanted => Ok(()),
            token => Err(ExprError::Syntax(format!("expected `{wanted}`, found `{token}`"))),
        }
    }

    fn expression(&mut self, weakest: u8) -> Result<Node, ExprError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(ExprError::TooLarge);
        }
        let mut left = within_limits(self.operand()?)?;
        // The right side of the comparison just read: `a < b < c` compares `b` twice.
        let mut compared: Option<Node> = None;
        while let Some((level, op)) = self.infix().filter(|(level, _)| *level >= weakest) {
            let token = self.next()?;
            left = within_limits(match op {
                Some(op) if level == COMPARISON => {
                    let right = self.expression(level + 1)?;
                    match compared.replace(right.clone()) {
                        Some(middle) => choose(left, binary(op, middle, right), truth(false)),
                        None => binary(op, left, right),
                    }
                }
                Some(Op::Pow) => binary(Op::Pow, left, self.expression(UNARY)?),
                Some(op) => binary(op, left, self.expression(level + 1)?),
                None => self.logical(token, left)?,
            })?;
        }
        self.depth -= 1;
        Ok(left)
    }

    /// The next token's precedence, and its operator unless it is one of [`Self::logical`]'s.
    fn infix(&self) -> Option<(u8, Option<Op>)> {
        let python = self.dialect == Dialect::Python;
        let (level, op) = match *self.tokens.first()? {
            "?" | "if" => return Some((CONDITIONAL, None)),
            "||" | "or" => return Some((OR, None)),
            "&&" | "and" => return Some((AND, None)),
            "in" | "not" => return Some((COMPARISON, None)),
            "==" => (COMPARISON, Op::Eq),
            "!=" => (COMPARISON, Op::Ne),
            "<" => (COMPARISON, Op::Lt),
            "<=" => (COMPARISON, Op::Le),
            ">" => (COMPARISON, Op::Gt),
            ">=" => (COMPARISON, Op::Ge),
            "|" => (6, Op::BitOr),
            "&" => (7, Op::BitAnd),
            "<<" => (8, Op::Shl),
            ">>" => (8, Op::Shr),
            "+" => (9, Op::Add),
            "-" => (9, Op::Sub),
            "*" => (10, Op::Mul),
            "/" => (10, if python { Op::TrueDiv } else { Op::TruncDiv }),
            "%" => (10, if python { Op::FloorRem } else { Op::TruncRem }),
            "//" => (10, Op::FloorDiv),
            "**" => (POWER, Op::Pow),
            _ => return None,
        };
        Some((level, Some(op)))
    }

    fn logical(&mut self, token: &str, left: Node) -> Result<Node, ExprError> {
        let as_truth = |node| choose(node, truth(true), truth(false));
        Ok(match token {
            "?" => {
                let then = self.expression(0)?;
                self.expect(":")?;
                choose(left, then, self.expression(CONDITIONAL)?)
            }
            "if" => {
                let condition = self.expression(OR)?;
                self.expect("else")?;
                choose(condition, left, self.expression(CONDITIONAL)?)
            }
            "||" | "or" => choose(left, truth(true), as_truth(self.expression(AND)?)),
            "&&" | "and" => choose(left, as_truth(self.expression(NOT)?), truth(false)),
            "not" => {
                self.expect("in")?;
                not(self.logical("in", left)?)
            }
            _ => {
                let close = match self.next()? {
                    "[" => "]",
                    "(" => ")",
                    other => return Err(unexpected(other)),
                };
                Node::OneOf([vec![left], self.list(close)?].concat())
            }
        })
    }

    fn list(&mut self, close: &str) -> Result<Vec<Node>, ExprError> {
        let mut items = vec![self.expression(0)?];
        while self.eat(",") {
            items.push(self.expression(0)?);
        }
        self.expect(close)?;
        Ok(items)
    }

    fn operand(&mut self) -> Result<Node, ExprError> {
        Ok(match self.next()? {
            "(" => {
                let inner = self.expression(0)?;
                self.expect(")")?;
                inner
            }
            // Its digits alone are a wide integer, which cannot be negated.
            "-" if self.eat("9223372036854775808") => Node::Const(Value::Int(i64::MIN)),
            "-" => binary(Op::Sub, Node::Const(Value::Int(0)), self.expression(UNARY)?),
            "!" => not(self.expression(UNARY)?),
            "not" => not(self.expression(NOT)?),
            "true" | "True" => truth(true),
            "false" | "False" => truth(false),
            token if token.starts_with(['\'', '"']) && token.len() > 1 => {
                Node::Const(token[1..token.len() - 1].into())
            }
            token if token.starts_with(|c: char| c.is_ascii_digit() || c == '.') => number(token)?,
            token if token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') => {
                if self.eat("(") { call(token, self.list(")")?)? } else { self.name(token)? }
            }
            token => return Err(unexpected(token)),
        })
    }

    fn name(&self, name: &str) -> Result<Node, ExprError> {
        let slot = self.names.iter().position(|known| known == name);
        let undefined = || ExprError::Undefined { name: name.into(), known: self.names.join(", ") };
        slot.map(Node::Slot).ok_or_else(undefined)
    }
}

fn number(token: &str) -> Result<Node, ExprError> {
    let is_hex =
        |digits: &&str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_hexdigit());
    let value = match token.strip_prefix("0x").filter(is_hex) {
        Some(digits) => u64::from_str_radix(digits, 16)
            .map(Value::unsigned)
            .map_err(|_| IntegerTooLarge(token.into())),
        None => Value::parse_number(token).ok_or_else(|| unexpected(token))?,
    };
    Ok(Node::Const(value?))
}

fn call(function: &str, arguments: Vec<Node>) -> Result<Node, ExprError> {
    let fold = |op| arguments.iter().cloned().reduce(|a, b| binary(op, a, b));
    let node = match (function, &arguments[..]) {
        (_, many) if many.len() > MAX_DEPTH => return Err(ExprError::TooLarge),
        ("min", _) => fold(Op::Min),
        ("max", _) => fold(Op::Max),
        ("ceil_div", [_, _]) => fold(Op::CeilDiv),
        ("round_up", [_, step]) => fold(Op::CeilDiv).map(|n| binary(Op::Mul, n, step.clone())),
        _ => None,
    };
    node.ok_or_else(|| {
        ExprError::Syntax(format!(
            "unknown function `{function}` of {} arguments \
             (there are min, max, ceil_div(a, b) and round_up(a, b))",
            arguments.len()
        ))
    })
}

fn within_limits(node: Node) -> Result<Node, ExprError> {
    let (size, height) = node.measure();
    if size > MAX_LENGTH || height > MAX_DEPTH { Err(ExprError::TooLarge) } else { Ok(node) }
}

fn unexpected(token: &str) -> ExprError {
    ExprError::Syntax(format!("unexpected `{token}`"))
}

fn binary(op: Op, left: Node, right: Node) -> Node {
    Node::Binary(op, Box::new([left, right]))
}

fn choose(condition: Node, then: Node, otherwise: Node) -> Node {
    Node::Choose(Box::new([condition, then, otherwise]))
}

fn not(node: Node) -> Node {
    choose(node, truth(false), truth(true))
}

fn truth(value: bool) -> Node {
    Node::Const(value.into())
}
