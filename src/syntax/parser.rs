//! The grammar. A mistake is reported and becomes [`Word::Invalid`], and parsing goes on.

use chumsky::error::LabelError;
use chumsky::input::{Emitter, ValueInput};
use chumsky::prelude::*;
use chumsky::util::MaybeRef;

use super::lexer::{Token, tokens};
use super::types::keyword_as_name;
use super::{Literal, Name, Spanned, Type, Word};
use crate::diagnostic::{Code, Error, Result, Span, excerpt};

/// The words of `text`, and the mistakes among them.
pub fn parse(text: &str) -> Result<(Vec<Spanned<Word>>, Vec<Error>)> {
    let tokens: Vec<(Token, SimpleSpan)> =
        tokens(text)?.into_iter().map(|(token, span)| (token, span.range().into())).collect();
    let input = tokens[..].map((text.len()..text.len()).into(), |(token, span)| (token, span));
    let (words, mistakes) = program(text).parse(input).into_output_errors();
    let errors = mistakes.into_iter().map(|mistake| match mistake {
        Mistake::Explained(error) => error,
        Mistake::Unexpected(span) => unexpected(text, span),
    });
    Ok((words.unwrap_or_default(), errors.collect()))
}

enum Mistake {
    Unexpected(Span),
    Explained(Error),
}

impl<'a, I: Input<'a, Span = SimpleSpan>> chumsky::error::Error<'a, I> for Mistake {}

impl<'a, I: Input<'a, Span = SimpleSpan>, L> LabelError<'a, I, L> for Mistake {
    fn expected_found<E: IntoIterator<Item = L>>(
        _: E,
        _: Option<MaybeRef<'a, I::Token>>,
        span: SimpleSpan,
    ) -> Self {
        Self::Unexpected(span.into_range().into())
    }
}

/// The word, or an invalid one after reporting the error.
fn or_invalid(word: Result<Word>, span: Span, emitter: &mut Emitter<Mistake>) -> Spanned<Word> {
    let value = word.unwrap_or_else(|error| {
        emitter.emit(Mistake::Explained(error));
        Word::Invalid
    });
    Spanned { value, span }
}

fn program<'a, I>(text: &'a str) -> impl Parser<'a, I, Vec<Spanned<Word>>, extra::Err<Mistake>>
where
    I: ValueInput<'a, Token = Token, Span = SimpleSpan>,
{
    let token = |wanted: fn(Token) -> bool| {
        any().filter(move |&token| wanted(token)).map_with(|token, extra| {
            let span: SimpleSpan = extra.span();
            (token, Span::from(span.into_range()))
        })
    };
    let word = recursive(move |word| {
        let operand = word.repeated().collect::<Vec<Spanned<Word>>>().map_with(|value, extra| {
            let span: SimpleSpan = extra.span();
            Spanned { value, span: (span.start.min(span.end)..span.end).into() }
        });
        let operands = token(|token| matches!(token, Token::Open | Token::LooseOpen))
            .then(operand.separated_by(just(Token::Comma)).collect::<Vec<_>>())
            .then(just(Token::Close).or_not())
            .validate(|(((opening, span), operands), closing), _, emitter| {
                let mut report = |error: Error| emitter.emit(Mistake::Explained(error));
                if closing.is_none() {
                    report(
                        Error::new(Code::Syntax, "a parenthesis is never closed")
                            .label(span, "this has no `)`"),
                    );
                } else if opening == Token::LooseOpen {
                    report(
                        Error::new(Code::Syntax, "a parenthesis must touch its word")
                            .label(span, "there is white space before this")
                            .help("write `:add(1)`, not `:add (1)`. Comments start with `--`"),
                    );
                }
                operands
            });
        let name = token(|token| token == Token::Name || token.is_keyword());
        let brackets = token(|token| token == Token::Brackets);

        let declaration = token(|token| token == Token::Input)
            .then(name.then(name.or(brackets).or_not()).or_not())
            .map(move |((_, span), rest)| (declaration(text, span, rest), span));
        let binding = token(|token| matches!(token, Token::As | Token::Out | Token::Def))
            .then(name.or(brackets).or(token(|token| token == Token::Call)).or_not())
            .then(operands.clone().or_not())
            .map(move |((keyword, name), operands)| {
                (
                    binding(text, keyword, name, operands),
                    name.map_or(keyword.1, |name| keyword.1.to(name.1)),
                )
            });
        let plain = token(|token| {
            !matches!(token, Token::Open | Token::LooseOpen | Token::Close | Token::Comma)
        })
        .then(operands.clone().or_not())
        .map(move |((token, span), operands)| (plain(text, token, span, operands), span));
        let stray = operands.map_with(|_, extra| {
            let span: SimpleSpan = extra.span();
            let span = Span::from(span.start..span.start + 1);
            (
                Err(Error::new(Code::Syntax, "these parentheses belong to no word")
                    .label(span, "here")),
                span,
            )
        });
        choice((declaration, binding, plain, stray))
            .validate(|(word, span), _, emitter| or_invalid(word, span, emitter))
    });
    let skip = token(|_| true).map(|(_, span)| Spanned { value: Word::Invalid, span });
    word.recover_with(via_parser(skip)).repeated().collect()
}

type Lexeme = (Token, Span);

fn name(text: &str, (token, span): Lexeme) -> Result<Name> {
    let name = &text[span.range()];
    match token {
        Token::Name => Ok(name.into()),
        _ if token.is_keyword() => Err(keyword_as_name(name).label(span, "a name belongs here")),
        _ => Err(Error::new(Code::Syntax, format!("`{}` is not a name", excerpt(name)))
            .label(span, "a name belongs here")
            .help("a name has letters, digits and `_`, and no colon")),
    }
}

fn declaration(text: &str, keyword: Span, rest: Option<(Lexeme, Option<Lexeme>)>) -> Result<Word> {
    let Some((input, Some((_, span)))) = rest else {
        return Err(Error::new(Code::Syntax, "`INPUT` needs a name and a type")
            .label(keyword, "here")
            .help("write it like `INPUT x [n][3]f32`"));
    };
    let value =
        text[span.range()].parse().map_err(|error: Error| error.label(span, "in this type"))?;
    Ok(Word::Input(name(text, input)?, Spanned { value, span }))
}

fn binding(
    text: &str,
    (keyword, span): Lexeme,
    bound: Option<Lexeme>,
    operands: Option<Vec<super::Operand>>,
) -> Result<Word> {
    let keyword_text = text[span.range()].to_uppercase();
    let bound = bound.ok_or_else(|| {
        Error::new(Code::Syntax, format!("`{keyword_text}` needs a name"))
            .label(span, "a name belongs after this")
    })?;
    match (keyword, bound.0, operands) {
        (Token::Def, _, operands) => {
            Ok(Word::Def(name(text, bound)?, operands.unwrap_or_default()))
        }
        (_, _, Some(_)) => Err(takes_no_operands(&keyword_text, span)),
        (Token::As, Token::Brackets, _) => {
            let (dimensions, rest) = Type::dimensions(&text[bound.1.range()])
                .map_err(|error| error.label(bound.1, "here"))?;
            if !rest.is_empty() || dimensions.iter().any(|dimension| dimension.length.is_some()) {
                return Err(Error::new(Code::Syntax, "`AS` takes only names in its brackets")
                    .label(bound.1, "here")
                    .help("write it like `AS [row][][channel]`"));
            }
            Ok(Word::AsDimensions(dimensions.into_iter().map(|dimension| dimension.name).collect()))
        }
        (Token::As, ..) => Ok(Word::As(name(text, bound)?)),
        _ => Ok(Word::Out(name(text, bound)?)),
    }
}

fn takes_no_operands(word: &str, span: Span) -> Error {
    Error::new(Code::Operands, format!("`{}` takes no operands", excerpt(word)))
        .label(span, "parentheses follow this")
}

fn plain(
    text: &str,
    token: Token,
    span: Span,
    operands: Option<Vec<super::Operand>>,
) -> Result<Word> {
    let spelled = &text[span.range()];
    Ok(match (token, operands) {
        (Token::Roll, operands) => Word::Roll(operands.unwrap_or_default()),
        (Token::Map, operands) => Word::Map(operands.unwrap_or_default()),
        (Token::Times, operands) => Word::Times(operands.unwrap_or_default()),
        (Token::Until, operands) => Word::Until(operands.unwrap_or_default()),
        (Token::Call, operands) => Word::Call(spelled[1..].into(), operands.unwrap_or_default()),
        (Token::Assignment | Token::ForthDefinition | Token::Unknown, _) => {
            return Err(unexpected(text, span));
        }
        // These are keywords only where a parenthesis touches them, so they are also free as names.
        (Token::Name, Some(operands)) if spelled.eq_ignore_ascii_case("fold") => {
            Word::Fold(operands)
        }
        (Token::Name, Some(operands)) if spelled.eq_ignore_ascii_case("scan") => {
            Word::Scan(operands)
        }
        (Token::Name, Some(_)) => {
            return Err(takes_no_operands(spelled, span)
                .help(format!("words start with a colon: `:{}(…)`", excerpt(spelled))));
        }
        (_, Some(_)) => return Err(takes_no_operands(spelled, span)),
        (Token::Swap, _) => Word::Swap,
        (Token::Rot, _) => Word::Rot,
        (Token::Ret, _) => Word::Ret,
        (Token::End, _) => Word::End,
        (Token::Raw, _) => Word::Raw,
        (Token::Name, _) => Word::Name(spelled.into()),
        _ => Word::Literal(Literal::parse_exactly(text.as_bytes(), span.range())?),
    })
}

/// The error for text that is no word, with the right spelling for a habit from another language.
fn unexpected(text: &str, span: Span) -> Error {
    let found = &text[span.range()];
    let operator = |word: &str| {
        Some(format!("arithmetic is done by words with operands, such as `:{word}(2)`"))
    };
    let help = match found {
        "+" => operator("add"),
        "-" => operator("sub"),
        "*" => operator("mul"),
        "/" => operator("div"),
        "**" | "^" => operator("pow"),
        "%" => operator("mod"),
        "@" => Some("a matrix product is `:matmul(b)`".into()),
        "<" | ">" | "<=" | ">=" | "==" | "!=" => Some(
            "comparisons are `:lt(b)`, `:gt(b)`, `:le(b)`, `:ge(b)`, `:eq(b)` and `:ne(b)`".into(),
        ),
        "|" | ";" | "," => Some("words are separated by white space alone".into()),
        ")" => Some("no parenthesis is open here".into()),
        _ if found.starts_with(":(") => Some("this parenthesis is never closed".into()),
        _ if found.starts_with(['#', '/']) => Some("comments start with `--`".into()),
        _ if found.ends_with(".T") => Some("a transpose is `SWAP`".into()),
        _ if found.starts_with(':') && found.ends_with(';') => Some(format!(
            "a definition reads `DEF {} END`",
            excerpt(found[1..found.len() - 1].trim())
        )),
        _ => match found.split_once('=') {
            Some(("axis" | "dim", "0")) => {
                Some("words work along the top dimension, which is axis 0: leave this out".into())
            }
            Some(("axis" | "dim", axis)) => Some(format!(
                "words work along the top dimension: write `ROLL({})` before the word",
                excerpt(axis)
            )),
            Some((name, _)) if super::is_name(name) => Some(format!(
                "operands have no names, and a value is named with `AS {}`",
                excerpt(name)
            )),
            _ => None,
        },
    };
    Error::new(Code::Syntax, format!("`{}` is not a word", excerpt(found)))
        .label(span, "here")
        .maybe_help(help)
}
