//! The tokens.

use logos::{Lexer, Logos};

use crate::diagnostic::{Code, Error, Result, Span};

/// How deep scopes, operands and brackets may nest.
pub const MAX_DEPTH: usize = 256;

/// The keywords, which are case-insensitive.
pub const KEYWORDS: [&str; 12] =
    ["SWAP", "MAP", "RET", "ROT", "ROLL", "TIMES", "UNTIL", "AS", "OUT", "INPUT", "DEF", "END"];

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\f\u{a0}\u{feff}]+")]
#[logos(skip(r"--[^\r\n]*|\\([ \t][^\r\n]*|[\r\n])", allow_greedy = true))]
pub enum Token {
    #[token("swap", ignore(case))]
    Swap,
    #[token("map", ignore(case))]
    Map,
    #[token("ret", ignore(case))]
    Ret,
    #[token("rot", ignore(case))]
    Rot,
    #[token("roll", ignore(case))]
    Roll,
    #[token("times", ignore(case))]
    Times,
    #[token("until", ignore(case))]
    Until,
    #[token("as", ignore(case))]
    As,
    #[token("out", ignore(case))]
    Out,
    #[token("input", ignore(case))]
    Input,
    #[token("def", ignore(case))]
    Def,
    #[token("end", ignore(case))]
    End,
    #[regex(r":[A-Za-z_][A-Za-z0-9_.']*")]
    Call,
    #[token(":(", |lexer| close(lexer, b'(', b')'))]
    Raw,
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*")]
    Name,
    #[regex(r"[+-]?\.?[0-9]([0-9A-Za-z_.]|[+-][0-9.in])*")]
    #[regex(r"true|false|-?(f16\.|f32\.|f64\.)?(inf|nan)", priority = 20)]
    #[token("empty(", |lexer| close(lexer, b'(', b')'))]
    Literal,
    /// A list, a type or the names of dimensions: the parser knows which.
    #[token("[", brackets)]
    Brackets,
    #[token("(")]
    Open,
    /// A parenthesis that does not touch the word before it.
    LooseOpen,
    #[token(")")]
    Close,
    #[token(",")]
    Comma,
    /// NumPy's `axis=0`.
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*=[-A-Za-z0-9_.]*")]
    Assignment,
    /// Forth's `: name … ;`.
    #[regex(r":[ \t\r\n][^;]*;", allow_greedy = true)]
    ForthDefinition,
    Unknown,
}

impl Token {
    pub fn is_keyword(self) -> bool {
        self as u8 <= Self::End as u8
    }
}

/// Takes everything up to the bracket that closes the one just read, or to the end of the text.
fn close(lexer: &mut Lexer<'_, Token>, opening: u8, closing: u8) -> bool {
    let (mut depth, mut in_comment) = (1, false);
    let rest = lexer.remainder().as_bytes();
    let end = (0..rest.len()).find(|&k| {
        in_comment =
            !matches!(rest[k], b'\n' | b'\r') && (in_comment || rest[k..].starts_with(b"--"));
        depth += i64::from(!in_comment)
            * (i64::from(rest[k] == opening) - i64::from(rest[k] == closing));
        depth == 0
    });
    lexer.bump(end.map_or(rest.len(), |end| end + 1));
    end.is_some()
}

/// Takes adjacent groups of brackets and the element type after them.
fn brackets(lexer: &mut Lexer<'_, Token>) {
    while close(lexer, b'[', b']') && lexer.remainder().starts_with('[') {
        lexer.bump(1);
    }
    lexer.bump(lexer.remainder().bytes().take_while(u8::is_ascii_alphanumeric).count());
}

/// Whether `text` may name an input, a value or a dimension.
pub fn is_name(text: &str) -> bool {
    let mut lexer = Token::lexer(text);
    lexer.next() == Some(Ok(Token::Name)) && lexer.span() == (0..text.len())
}

pub fn tokens(text: &str) -> Result<Vec<(Token, Span)>> {
    let mut lexer = Token::lexer(text);
    if text.trim_start_matches('\u{feff}').starts_with("#!") {
        lexer.bump(text.find(['\n', '\r']).unwrap_or(text.len()));
    }
    let mut tokens: Vec<(Token, Span)> = Vec::new();
    let (mut depth, mut deepest) = (0usize, (0, Span::default()));
    while let Some(token) = lexer.next() {
        let span = Span::from(lexer.span());
        let touched = tokens.last_mut().filter(|(_, last)| last.end == span.start);
        let token = match (token.unwrap_or(Token::Unknown), touched) {
            (Token::Unknown, _) if &text[span.start..] == "\\" => continue,
            // One report covers a whole word that holds a stray character.
            (
                Token::Unknown | Token::Name | Token::Literal | Token::Call,
                Some((Token::Unknown, last)),
            )
            | (Token::Unknown, Some((Token::Name, last))) => {
                let whole = last.to(span);
                tokens.pop();
                tokens.push((Token::Unknown, whole));
                continue;
            }
            (Token::Open, None) => Token::LooseOpen,
            (token, _) => token,
        };
        match token {
            Token::Open | Token::LooseOpen => depth += 1,
            Token::Close => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > deepest.0 {
            deepest = (depth, if depth <= MAX_DEPTH + 1 { span } else { deepest.1 });
        }
        tokens.push((token, span));
    }
    if deepest.0 > MAX_DEPTH {
        let message =
            format!("operands are nested {} deep, and the limit is {MAX_DEPTH}", deepest.0);
        return Err(Error::new(Code::Limit, message).label(deepest.1, "this one passes the limit"));
    }
    Ok(tokens)
}
