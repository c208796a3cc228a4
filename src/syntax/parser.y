/* The grammar of Python 3.13.
 *
 * To be LALR(1) it reads targets, `with` items and patterns as expressions, and so accepts a little more than
 * Python does. The evaluator refuses the excess where a kernel reaches it. */
%require "3.6"
%define api.pure full
%define api.prefix {python_yy}
%define api.token.prefix {T_}
%define api.location.type {Span}
%define parse.error custom
%define lr.default-reduction consistent
%locations
%param {Parser *p}
%expect 0

%code requires {
#include "syntax/tokens.h"
}

%union {
    Node *node;
    Operator op;
    const char *text;
}

%code {
#include <string.h>

#define YYMALLOC(size) arena_alloc(&p->context->arena, size)
#define YYFREE(memory) (void)(memory)
#define YYLLOC_DEFAULT(span, parts, count)                                     \
    ((span) = YYRHSLOC(parts, (count) ? 1 : 0), (span).end = YYRHSLOC(parts, count).end)

static int python_yylex(PYTHON_YYSTYPE *value, Span *span, Parser *p)
{
    Token token = tokens_next(p);
    value->op = token.op;
    *span = token.span;
    return token.kind;
}

/* Syntax errors go to yyreport_syntax_error, so bison calls this only when its stack is full. */
static void python_yyerror(const Span *span, Parser *p, const char *message)
{
    (void)message;
    parser_fail(p, *span, "this nests deeper than the parser's limit");
}

static const char *text_of(Parser *p, Span span)
{
    return arena_string(&p->context->arena, p->source->text + span.start, span.end - span.start);
}

static Node *make(Parser *p, NodeKind kind, Span span, Node *first, Node *second, Node *third)
{
    Node *node = NEW(&p->context->arena, Node);
    *node = (Node){kind, OPERATOR_NONE, parser_location(p, span), span.start, span.end, NULL, first, second, third, {0}};
    return node;
}

static Node *leaf(Parser *p, NodeKind kind, Span span)
{
    return make(p, kind, span, NULL, NULL, NULL);
}

/* Points a node's messages at one of its tokens. */
static Node *blame(Parser *p, Node *node, Span token)
{
    node->location = parser_location(p, token);
    return node;
}

static Node *named(Parser *p, Node *node, Span name)
{
    node->text = text_of(p, name);
    return blame(p, node, name);
}

static Node *operation(Parser *p, NodeKind kind, Operator op, Span span, Span token, Node *first, Node *second)
{
    Node *node = blame(p, make(p, kind, span, first, second, NULL), token);
    node->op = op;
    return node;
}

static Node *add(Parser *p, Node *list, Node *item)
{
    VEC_PUSH(&p->context->arena, &list->items, item);
    list->end = item->end > list->end ? item->end : list->end;
    return list;
}

static Node *list_of(Parser *p, NodeKind kind, Span span, Node *item)
{
    return add(p, leaf(p, kind, span), item);
}

/* Gives a list that has been collected its final kind and extent. */
static Node *finish(Parser *p, Node *list, NodeKind kind, Span span)
{
    list->kind = kind;
    list->start = span.start;
    list->end = span.end;
    return blame(p, list, span);
}

static Node *add_all(Parser *p, Node *list, const Node *more)
{
    for (int i = 0; i < more->items.count; i++)
        add(p, list, more->items.items[i]);
    return list;
}

static Node *comprehension(Parser *p, NodeKind kind, Span span, Node *item, Node *clauses)
{
    clauses->first = list_of(p, kind, span, item);
    return finish(p, clauses, NODE_COMPREHENSION, span);
}

static Node *parameter(Parser *p, Operator op, Span name, Node *annotation, Node *value)
{
    return named(p, operation(p, NODE_PARAMETER, op, name, name, value, annotation), name);
}

static const char *joined(Parser *p, const char *left, const char *middle, const char *right)
{
    if (strlen(left) > 4096)
        parser_fail(p, p->line_tokens.items[p->next_token - 1].span, "this module's name is too long");
    return arena_format(&p->context->arena, "%s%s%s", left, middle, right);
}

#define BINARY(op, span, token, left, right) operation(p, NODE_BINARY, op, span, token, left, right)
#define UNARY(op, span, token, operand) operation(p, NODE_UNARY, op, span, token, operand, NULL)
}

%token END 0 "the end of the text"
%token START_EXPRESSION NEWLINE "the end of the line" INDENT "an indented block" DEDENT "the end of the block"
%token NAME "a name" NUMBER "a number" STRING "a string"
%token FALSE "'False'" NONE "'None'" TRUE "'True'" AND "'and'" AS "'as'" ASSERT "'assert'" ASYNC "'async'"
%token AWAIT "'await'" BREAK "'break'" CLASS "'class'" CONTINUE "'continue'" DEF "'def'" DEL "'del'"
%token ELIF "'elif'" ELSE "'else'" EXCEPT "'except'" FINALLY "'finally'" FOR "'for'" FROM "'from'"
%token GLOBAL "'global'" IF "'if'" IMPORT "'import'" IN "'in'" IS "'is'" LAMBDA "'lambda'" NOT "'not'" OR "'or'"
%token PASS "'pass'" RAISE "'raise'" RETURN "'return'" TRY "'try'" WHILE "'while'" WITH "'with'" YIELD "'yield'"
%token MATCH "'match'" CASE "'case'" TYPE "'type'"
%token FLOOR_DIVIDE "'//'" POWER "'**'" WALRUS "':='" ARROW "'->'" ELLIPSIS "'...'"
%token <op> AUGMENT COMPARISON SHIFT

%type <op> comparison_operator
%type <text> dotted dots module
%type <node> statements simple_line simple_statements simple assignment targets assigned
%type <node> aliases alias imported names compound suite else_part if_tail handlers handler finally_part
%type <node> with_items with_item cases case patterns pattern decorators definition bases
%type <node> parameters parameter_list parameter annotation default lambda_parameters lambda_list lambda_parameter
%type <node> expressions expression_list starred loop_target loop_targets loop_item yield
%type <node> elements element_list element named test optional_test or_test or_list and_test and_list not_test
%type <node> comparisons value primary atom strings entries entry clauses iteration
%type <node> arguments argument_list argument subscripts subscript_list subscript

%left '|'
%left '^'
%left '&'
%left SHIFT
%left '+' '-'
%left '*' '/' '%' '@' FLOOR_DIVIDE
%precedence '~'
%right POWER

%%

input
    : %empty                        { p->result = leaf(p, NODE_BLOCK, @$); }
    | statements                    { p->result = $1; }
    | START_EXPRESSION expressions  { p->result = $2; }
    ;

/* ---- Simple statements ---- */

statements
    : simple_line
    | compound                      { $$ = list_of(p, NODE_BLOCK, @$, $1); }
    | statements simple_line        { $$ = add_all(p, $1, $2); }
    | statements compound           { $$ = add(p, $1, $2); }
    ;

simple_line: simple_statements NEWLINE | simple_statements ';' NEWLINE ;

simple_statements
    : simple                        { $$ = list_of(p, NODE_BLOCK, @$, $1); }
    | simple_statements ';' simple  { $$ = add(p, $1, $3); }
    ;

simple
    : assigned
    | assignment
    | PASS                          { $$ = leaf(p, NODE_PASS, @$); }
    | BREAK                         { $$ = leaf(p, NODE_BREAK, @$); }
    | CONTINUE                      { $$ = leaf(p, NODE_CONTINUE, @$); }
    | RETURN                        { $$ = leaf(p, NODE_RETURN, @$); }
    | RETURN expressions            { $$ = make(p, NODE_RETURN, @$, $2, NULL, NULL); }
    | RAISE optional_test           { $$ = make(p, NODE_RAISE, @$, $2, NULL, NULL); }
    | RAISE test FROM test          { $$ = make(p, NODE_RAISE, @$, $2, $4, NULL); }
    | ASSERT test                   { $$ = make(p, NODE_ASSERT, @$, $2, NULL, NULL); }
    | ASSERT test ',' test          { $$ = make(p, NODE_ASSERT, @$, $2, $4, NULL); }
    | DEL loop_target               { $$ = make(p, NODE_DELETE, @$, $2, NULL, NULL); }
    | GLOBAL names                  { $$ = named(p, finish(p, $2, NODE_GLOBAL, @$), @1); }
    | IMPORT aliases                { $$ = finish(p, $2, NODE_IMPORT, @$); }
    | FROM module IMPORT imported   { $$ = blame(p, finish(p, $4, NODE_IMPORT, @$), @2); $$->text = $2; }
    | TYPE NAME type_parameters '=' test { $$ = make(p, NODE_PASS, @$, $5, NULL, NULL); }
    ;

assignment
    : targets assigned              { $$ = finish(p, $1, NODE_ASSIGN, @$); $$->second = $2; }
    | expressions AUGMENT assigned  { $$ = operation(p, NODE_AUGMENTED, $2, @$, @2, $1, $3); }
    | expressions ':' test          { $$ = make(p, NODE_ANNOTATED, @$, $1, NULL, $3); }
    | expressions ':' test '=' assigned { $$ = make(p, NODE_ANNOTATED, @$, $1, $5, $3); }
    ;

targets
    : expressions '='               { $$ = list_of(p, NODE_LIST, @$, $1); }
    | targets expressions '='       { $$ = add(p, $1, $2); }
    ;

assigned: expressions | yield ;

names
    : NAME                          { $$ = list_of(p, NODE_LIST, @$, named(p, leaf(p, NODE_NAME, @1), @1)); }
    | names ',' NAME                { $$ = add(p, $1, named(p, leaf(p, NODE_NAME, @3), @3)); }
    ;

module: dotted | dots | dots dotted { $$ = joined(p, $1, "", $2); } ;

dots
    : '.'                           { $$ = "."; }
    | ELLIPSIS                      { $$ = "..."; }
    | dots '.'                      { $$ = joined(p, $1, ".", ""); }
    | dots ELLIPSIS                 { $$ = joined(p, $1, "...", ""); }
    ;

dotted
    : NAME                          { $$ = text_of(p, @1); }
    | dotted '.' NAME               { $$ = joined(p, $1, ".", text_of(p, @3)); }
    ;

imported
    : aliases
    | '(' aliases comma ')'         { $$ = $2; }
    | '*'                           { $$ = list_of(p, NODE_LIST, @$, named(p, leaf(p, NODE_ALIAS, @1), @1)); }
    ;

aliases
    : alias                         { $$ = list_of(p, NODE_LIST, @$, $1); }
    | aliases ',' alias             { $$ = add(p, $1, $3); }
    ;

alias
    : dotted                        { $$ = leaf(p, NODE_ALIAS, @$); $$->text = $1; }
    | dotted AS NAME                { $$ = leaf(p, NODE_ALIAS, @$); $$->text = $1;
                                      $$->first = named(p, leaf(p, NODE_NAME, @3), @3); }
    ;

comma: %empty | ',' ;

/* ---- Compound statements ---- */

compound
    : IF named suite if_tail        { $$ = blame(p, make(p, NODE_IF, @$, $2, $3, $4), @1); }
    | WHILE named suite else_part   { $$ = blame(p, make(p, NODE_WHILE, @$, $2, $3, $4), @1); }
    | for loop_target IN expressions suite else_part
        { $$ = blame(p, make(p, NODE_FOR, @$, make(p, NODE_ITERATION, @4, $2, $4, NULL), $5, $6), @1); }
    | TRY suite FINALLY suite       { $$ = blame(p, make(p, NODE_TRY, @$, $2, NULL, $4), @1); }
    | TRY suite handlers else_part finally_part
        { $$ = blame(p, make(p, NODE_TRY, @$, $2, $4, $5), @1); $$->items = $3->items; }
    | with with_items suite         { $$ = blame(p, make(p, NODE_WITH, @$, $2, $3, NULL), @1); }
    | MATCH elements ':' NEWLINE INDENT cases DEDENT
        { $$ = blame(p, finish(p, $6, NODE_MATCH, @$), @1); $$->first = $2; }
    | definition
    | decorators definition         { $$ = $2; $$->items = $1->items; }
    ;

for: FOR | ASYNC FOR ;
with: WITH | ASYNC WITH ;
def: DEF | ASYNC DEF ;

suite
    : ':' simple_line               { $$ = $2; }
    | ':' NEWLINE INDENT statements DEDENT { $$ = $4; }
    ;

else_part: %empty { $$ = NULL; } | ELSE suite { $$ = $2; } ;
finally_part: %empty { $$ = NULL; } | FINALLY suite { $$ = $2; } ;

if_tail
    : else_part
    | ELIF named suite if_tail
        { $$ = list_of(p, NODE_BLOCK, @$, blame(p, make(p, NODE_IF, @$, $2, $3, $4), @1)); }
    ;

handlers
    : handler                       { $$ = list_of(p, NODE_LIST, @$, $1); }
    | handlers handler              { $$ = add(p, $1, $2); }
    ;

handler
    : EXCEPT suite                  { $$ = make(p, NODE_CLAUSE, @$, NULL, $2, NULL); }
    | EXCEPT with_item suite        { $$ = make(p, NODE_CLAUSE, @$, $2, $3, NULL); }
    | EXCEPT '*' with_item suite    { $$ = make(p, NODE_CLAUSE, @$, make(p, NODE_STAR, @3, $3, NULL, NULL), $4, NULL); }
    ;

with_items
    : with_item                     { $$ = list_of(p, NODE_LIST, @$, $1); }
    | with_items ',' with_item      { $$ = add(p, $1, $3); }
    ;

with_item: test | test AS loop_item { $$ = make(p, NODE_AS, @$, $1, $3, NULL); } ;

cases
    : case                          { $$ = list_of(p, NODE_LIST, @$, $1); }
    | cases case                    { $$ = add(p, $1, $2); }
    ;

case
    : CASE patterns comma suite     { $$ = make(p, NODE_CLAUSE, @$, $2, $4, NULL); }
    | CASE patterns comma IF named suite { $$ = make(p, NODE_CLAUSE, @$, $2, $6, $5); }
    ;

patterns
    : pattern                       { $$ = list_of(p, NODE_LIST, @$, $1); }
    | patterns ',' pattern          { $$ = add(p, $1, $3); }
    ;

pattern: loop_item | value AS value { $$ = make(p, NODE_AS, @$, $1, $3, NULL); } ;

decorators
    : '@' named NEWLINE             { $$ = list_of(p, NODE_LIST, @$, $2); }
    | decorators '@' named NEWLINE  { $$ = add(p, $1, $3); }
    ;

definition
    : def NAME type_parameters '(' parameters ')' suite
        { $$ = named(p, make(p, NODE_DEF, @$, $5, $7, NULL), @2); }
    | def NAME type_parameters '(' parameters ')' ARROW test suite
        { $$ = named(p, make(p, NODE_DEF, @$, $5, $9, $8), @2); }
    | CLASS NAME type_parameters bases suite
        { $$ = named(p, make(p, NODE_CLASS, @$, $4, $5, NULL), @2); }
    ;

bases: %empty { $$ = leaf(p, NODE_LIST, @$); } | '(' arguments ')' { $$ = $2; } ;

type_parameters: %empty | '[' parameter_list comma ']' { (void)$2; } ;

parameters: %empty { $$ = leaf(p, NODE_LIST, @$); } | parameter_list comma ;

parameter_list
    : parameter                     { $$ = list_of(p, NODE_LIST, @$, $1); }
    | parameter_list ',' parameter  { $$ = add(p, $1, $3); }
    ;

parameter
    : NAME annotation default       { $$ = parameter(p, OPERATOR_NONE, @1, $2, $3); }
    | '*' NAME annotation default   { $$ = parameter(p, OPERATOR_MULTIPLY, @2, $3, $4); }
    | POWER NAME annotation default { $$ = parameter(p, OPERATOR_POWER, @2, $3, $4); }
    | '*'                           { $$ = operation(p, NODE_PARAMETER, OPERATOR_MULTIPLY, @1, @1, NULL, NULL); }
    | '/'                           { $$ = operation(p, NODE_PARAMETER, OPERATOR_DIVIDE, @1, @1, NULL, NULL); }
    ;

annotation: %empty { $$ = NULL; } | ':' starred { $$ = $2; } ;
default: %empty { $$ = NULL; } | '=' starred { $$ = $2; } ;

lambda_parameters: %empty { $$ = leaf(p, NODE_LIST, @$); } | lambda_list comma ;

lambda_list
    : lambda_parameter              { $$ = list_of(p, NODE_LIST, @$, $1); }
    | lambda_list ',' lambda_parameter { $$ = add(p, $1, $3); }
    ;

lambda_parameter
    : NAME default                  { $$ = parameter(p, OPERATOR_NONE, @1, NULL, $2); }
    | '*' NAME                      { $$ = parameter(p, OPERATOR_MULTIPLY, @2, NULL, NULL); }
    | POWER NAME                    { $$ = parameter(p, OPERATOR_POWER, @2, NULL, NULL); }
    | '*'                           { $$ = operation(p, NODE_PARAMETER, OPERATOR_MULTIPLY, @1, @1, NULL, NULL); }
    | '/'                           { $$ = operation(p, NODE_PARAMETER, OPERATOR_DIVIDE, @1, @1, NULL, NULL); }
    ;

/* ---- Lists of expressions ---- */

expressions
    : starred
    | starred ','                   { $$ = list_of(p, NODE_TUPLE, @$, $1); }
    | expression_list comma         { $$ = finish(p, $1, NODE_TUPLE, @$); }
    ;

expression_list
    : starred ',' starred           { $$ = add(p, list_of(p, NODE_LIST, @$, $1), $3); }
    | expression_list ',' starred   { $$ = add(p, $1, $3); }
    ;

starred: test | '*' value           { $$ = make(p, NODE_STAR, @$, $2, NULL, NULL); } ;

loop_target
    : loop_item
    | loop_item ','                 { $$ = list_of(p, NODE_TUPLE, @$, $1); }
    | loop_targets comma            { $$ = finish(p, $1, NODE_TUPLE, @$); }
    ;

loop_targets
    : loop_item ',' loop_item       { $$ = add(p, list_of(p, NODE_LIST, @$, $1), $3); }
    | loop_targets ',' loop_item    { $$ = add(p, $1, $3); }
    ;

loop_item: value | '*' value        { $$ = make(p, NODE_STAR, @$, $2, NULL, NULL); } ;

elements
    : element
    | element ','                   { $$ = list_of(p, NODE_TUPLE, @$, $1); }
    | element_list comma            { $$ = finish(p, $1, NODE_TUPLE, @$); }
    ;

element_list
    : element ',' element           { $$ = add(p, list_of(p, NODE_LIST, @$, $1), $3); }
    | element_list ',' element      { $$ = add(p, $1, $3); }
    ;

element
    : named
    | '*' test                      { $$ = make(p, NODE_STAR, @$, $2, NULL, NULL); }
    | test AS loop_item             { $$ = make(p, NODE_AS, @$, $1, $3, NULL); }
    ;

yield
    : YIELD                         { $$ = named(p, leaf(p, NODE_SUSPEND, @$), @1); }
    | YIELD expressions             { $$ = named(p, make(p, NODE_SUSPEND, @$, $2, NULL, NULL), @1); }
    | YIELD FROM test               { $$ = named(p, make(p, NODE_SUSPEND, @$, $3, NULL, NULL), @1); }
    ;

/* ---- Expressions ---- */

named
    : test
    | NAME WALRUS test              { $$ = make(p, NODE_WALRUS, @$, named(p, leaf(p, NODE_NAME, @1), @1), $3, NULL); }
    ;

optional_test: %empty { $$ = NULL; } | test ;

test
    : or_test
    | or_test IF or_test ELSE test  { $$ = blame(p, make(p, NODE_CONDITIONAL, @$, $3, $1, $5), @2); }
    | LAMBDA lambda_parameters ':' test { $$ = named(p, make(p, NODE_LAMBDA, @$, $2, $4, NULL), @1); }
    ;

or_test: and_test | or_list ;

or_list
    : and_test OR and_test          { $$ = blame(p, add(p, list_of(p, NODE_OR, @$, $1), $3), @2); }
    | or_list OR and_test           { $$ = add(p, $1, $3); }
    ;

and_test: not_test | and_list ;

and_list
    : not_test AND not_test         { $$ = blame(p, add(p, list_of(p, NODE_AND, @$, $1), $3), @2); }
    | and_list AND not_test         { $$ = add(p, $1, $3); }
    ;

not_test
    : value
    | comparisons
    | NOT not_test                  { $$ = UNARY(OPERATOR_NOT, @$, @1, $2); }
    ;

comparisons
    : value comparison_operator value
        { $$ = add(p, blame(p, make(p, NODE_COMPARE, @$, $1, NULL, NULL), @2), UNARY($2, @3, @2, $3)); }
    | comparisons comparison_operator value { $$ = add(p, $1, UNARY($2, @3, @2, $3)); }
    ;

comparison_operator
    : COMPARISON
    | IS                            { $$ = OPERATOR_IS; }
    | IS NOT                        { $$ = OPERATOR_IS_NOT; }
    | IN                            { $$ = OPERATOR_IN; }
    | NOT IN                        { $$ = OPERATOR_NOT_IN; }
    ;

value
    : primary
    | AWAIT primary                 { $$ = named(p, make(p, NODE_SUSPEND, @$, $2, NULL, NULL), @1); }
    | value '|' value               { $$ = BINARY(OPERATOR_OR, @$, @2, $1, $3); }
    | value '^' value               { $$ = BINARY(OPERATOR_XOR, @$, @2, $1, $3); }
    | value '&' value               { $$ = BINARY(OPERATOR_AND, @$, @2, $1, $3); }
    | value SHIFT value             { $$ = BINARY($2, @$, @2, $1, $3); }
    | value '+' value               { $$ = BINARY(OPERATOR_ADD, @$, @2, $1, $3); }
    | value '-' value               { $$ = BINARY(OPERATOR_SUBTRACT, @$, @2, $1, $3); }
    | value '*' value               { $$ = BINARY(OPERATOR_MULTIPLY, @$, @2, $1, $3); }
    | value '/' value               { $$ = BINARY(OPERATOR_DIVIDE, @$, @2, $1, $3); }
    | value '%' value               { $$ = BINARY(OPERATOR_MODULO, @$, @2, $1, $3); }
    | value '@' value               { $$ = BINARY(OPERATOR_MATRIX_MULTIPLY, @$, @2, $1, $3); }
    | value FLOOR_DIVIDE value      { $$ = BINARY(OPERATOR_FLOOR_DIVIDE, @$, @2, $1, $3); }
    | value POWER value             { $$ = BINARY(OPERATOR_POWER, @$, @2, $1, $3); }
    | '+' value %prec '~'           { $$ = UNARY(OPERATOR_ADD, @$, @1, $2); }
    | '-' value %prec '~'           { $$ = UNARY(OPERATOR_SUBTRACT, @$, @1, $2); }
    | '~' value                     { $$ = UNARY(OPERATOR_INVERT, @$, @1, $2); }
    ;

primary
    : atom
    | primary '.' NAME              { $$ = named(p, make(p, NODE_ATTRIBUTE, @$, $1, NULL, NULL), @3); }
    | primary '[' subscripts ']'    { $$ = blame(p, make(p, NODE_SUBSCRIPT, @$, $1, $3, NULL), @2); }
    | primary '(' arguments ')'     { $$ = finish(p, $3, NODE_CALL, @$); $$->first = $1; $$->location = $1->location; }
    ;

atom
    : NAME                          { $$ = named(p, leaf(p, NODE_NAME, @1), @1); }
    | NUMBER                        { $$ = named(p, leaf(p, NODE_NUMBER, @1), @1); }
    | strings
    | NONE                          { $$ = leaf(p, NODE_NONE, @$); }
    | TRUE                          { $$ = leaf(p, NODE_TRUE, @$); }
    | FALSE                         { $$ = leaf(p, NODE_FALSE, @$); }
    | ELLIPSIS                      { $$ = leaf(p, NODE_ELLIPSIS, @$); }
    | '(' ')'                       { $$ = leaf(p, NODE_TUPLE, @$); }
    | '(' elements ')'              { $$ = $2; }
    | '(' yield ')'                 { $$ = $2; }
    | '(' element clauses ')'       { $$ = comprehension(p, NODE_TUPLE, @$, $2, $3); }
    | '[' ']'                       { $$ = leaf(p, NODE_LIST, @$); }
    | '[' element comma ']'         { $$ = list_of(p, NODE_LIST, @$, $2); }
    | '[' element_list comma ']'    { $$ = finish(p, $2, NODE_LIST, @$); }
    | '[' element clauses ']'       { $$ = comprehension(p, NODE_LIST, @$, $2, $3); }
    | '{' element comma '}'         { $$ = list_of(p, NODE_SET, @$, $2); }
    | '{' element_list comma '}'    { $$ = finish(p, $2, NODE_SET, @$); }
    | '{' element clauses '}'       { $$ = comprehension(p, NODE_SET, @$, $2, $3); }
    | '{' '}'                       { $$ = leaf(p, NODE_DICT, @$); }
    | '{' entries comma '}'         { $$ = finish(p, $2, NODE_DICT, @$); }
    | '{' entry clauses '}'         { $$ = comprehension(p, NODE_DICT, @$, $2, $3); }
    ;

strings
    : STRING                        { $$ = list_of(p, NODE_STRINGS, @$, leaf(p, NODE_STRING, @1)); }
    | strings STRING                { $$ = add(p, $1, leaf(p, NODE_STRING, @2)); }
    ;

entries
    : entry                         { $$ = list_of(p, NODE_LIST, @$, $1); }
    | entries ',' entry             { $$ = add(p, $1, $3); }
    ;

entry
    : test ':' with_item            { $$ = make(p, NODE_PAIR, @$, $1, $3, NULL); }
    | POWER value                   { $$ = make(p, NODE_DOUBLE_STAR, @$, $2, NULL, NULL); }
    ;

clauses
    : iteration                     { $$ = list_of(p, NODE_LIST, @$, $1); }
    | clauses iteration             { $$ = add(p, $1, $2); }
    | clauses IF or_test            { $$ = add(p, $1, $3); }
    ;

iteration: for loop_target IN or_test { $$ = make(p, NODE_ITERATION, @4, $2, $4, NULL); } ;

arguments
    : %empty                        { $$ = leaf(p, NODE_LIST, @$); }
    | argument_list comma
    | element clauses               { $$ = list_of(p, NODE_LIST, @$, comprehension(p, NODE_TUPLE, @$, $1, $2)); }
    ;

argument_list
    : argument                      { $$ = list_of(p, NODE_LIST, @$, $1); }
    | argument_list ',' argument    { $$ = add(p, $1, $3); }
    ;

argument
    : element
    | NAME '=' with_item            { $$ = named(p, make(p, NODE_KEYWORD, @$, $3, NULL, NULL), @1); }
    | POWER test                    { $$ = make(p, NODE_DOUBLE_STAR, @$, $2, NULL, NULL); }
    ;

subscripts
    : subscript
    | subscript ','                 { $$ = list_of(p, NODE_TUPLE, @$, $1); }
    | subscript_list comma          { $$ = finish(p, $1, NODE_TUPLE, @$); }
    ;

subscript_list
    : subscript ',' subscript       { $$ = add(p, list_of(p, NODE_LIST, @$, $1), $3); }
    | subscript_list ',' subscript  { $$ = add(p, $1, $3); }
    ;

subscript
    : element
    | optional_test ':' optional_test { $$ = blame(p, make(p, NODE_SLICE, @$, $1, $3, NULL), @2); }
    | optional_test ':' optional_test ':' optional_test { $$ = blame(p, make(p, NODE_SLICE, @$, $1, $3, $5), @2); }
    ;

%%

/* What the parser most likely wanted, out of all that it could have taken; or NULL. */
static const char *likeliest(const yysymbol_kind_t *expected, int count, yysymbol_kind_t found)
{
    bool at_line_end = found == YYSYMBOL_NEWLINE;
    const char *best = count == 1 ? yysymbol_name(expected[0]) : NULL;
    for (int i = 0; i < count; i++) {
        const char *name = yysymbol_name(expected[i]);
        if (expected[i] == YYSYMBOL_NUMBER)
            return "an expression";
        if (expected[i] == YYSYMBOL_NAME || expected[i] == YYSYMBOL_ELSE || (at_line_end && !strcmp(name, "':'")))
            best = name;
        else if (!best && (!strcmp(name, "')'") || !strcmp(name, "']'")))
            best = name[1] == ')' ? "',' or ')'" : "',' or ']'";
    }
    return best;
}

static int yyreport_syntax_error(const yypcontext_t *state, Parser *p)
{
    yysymbol_kind_t expected[YYNTOKENS], found = yypcontext_token(state);
    int count = yypcontext_expected_tokens(state, expected, YYNTOKENS);
    Span span = *yypcontext_location(state);
    if (found == YYSYMBOL_INDENT)
        parser_fail(p, span, "this line is indented, but no block starts here");
    bool spelt = found != YYSYMBOL_NEWLINE && found != YYSYMBOL_DEDENT && found != YYSYMBOL_YYEOF &&
                 found != YYSYMBOL_STRING;
    const char *seen = spelt ? arena_format(&p->context->arena, "'%.40s'", text_of(p, span)) : yysymbol_name(found);
    const char *wanted = likeliest(expected, count, found);
    if (wanted)
        parser_fail(p, span, "expected %s, but found %s", wanted, seen);
    parser_fail(p, span, "invalid syntax: did not expect %s here", seen);
}
