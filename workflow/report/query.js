// Reads a query as `find` does. This follows clustering/search/query.py, with the word lists of `build_index`,
// and a test holds the two together.
const CJK = "\\u3040-\\u30ff\\u3400-\\u9fff";
const LETTERS = `(?:(?![${CJK}])[\\p{L}\\p{N}])+`;
const TOKEN = new RegExp(`w/o\\b|n/a\\b|\\[\\]|[${CJK}]|${LETTERS}(?:['’‐-]${LETTERS})*|,`, "giu");
const PIECE = /(?<minus>(?<!\S)-)?(?:["“”](?<quoted>[^"“”]*)["“”]?|(?<bare>[^\s"“”|,]+))|(?<mark>[|,])/gu;
const COMMA_BEFORE_OR = /,(?=(?:\s*[\p{L}\p{N}_-]+\s*,)*\s*[\p{L}\p{N}_-]+,?\s+or\s)/giu;
const BRACKETS = /["“”][^"“”]*["“”]?|\(([^()]*)\)/gu;
const LONGEST_WORD = 40, LONGEST_RUN = 5;

class QueryError extends Error {}

class QueryParser {
  constructor(index) {
    this.index = index;
    this.operators = [...index.negations, ...index.alternatives];
    this.spelledOut = new Map(Object.entries(index.spelled_out));
    this.irregular = new Map(Object.entries(index.irregular_plurals));
  }

  /** Clauses that must all hold: `{choices, isExcluded}`. A choice is `{name, phrases}`, or a tag with its name. */
  parse(query) {
    for (const [, group = ""] of query.matchAll(BRACKETS)) {
      const items = [...this.readItems(group)];
      const alternatives = items.filter((item) => this.index.alternatives.includes(item));
      if (items.filter((item) => typeof item !== "string").length > 1 + alternatives.length) {
        throw new QueryError("Brackets may hold only alternatives, as in (rain or snow). Leave them out, or search for each part apart.");
      }
    }
    const clauses = [];
    let isExcluded = false, isAlternative = false;
    for (const item of this.readItems(query)) {
      if (typeof item === "string") {
        isExcluded ||= this.index.negations.includes(item);
        isAlternative ||= this.index.alternatives.includes(item);
        continue;
      }
      const last = clauses.at(-1);
      if (!(isAlternative && last)) clauses.push({ choices: [item], isExcluded });
      else if (isExcluded && !last.isExcluded) throw new QueryError("The search excludes a word after “or”. Search for each apart.");
      else if (!last.choices.some(({ name }) => name === item.name)) last.choices.push(item);
      isExcluded = isAlternative = false;
    }
    if (!clauses.length) throw new QueryError("There is no word to search for. Try “cyclists at night”.");
    if (isExcluded || isAlternative) throw new QueryError("The search ends in “or” or a negation. Add the word that follows.");
    return clauses;
  }

  /** The words as phrases see them: hyphens separate, articles and adverbs go, and "are" is "is". */
  splitWords(text) {
    const plain = text.normalize("NFKC").replaceAll("’", "'").replaceAll("‐", "-").toLowerCase();
    const tokens = (plain.match(TOKEN) ?? []).flatMap((token) => {
      if (this.spelledOut.has(token)) return this.spelledOut.get(token);
      if (token.endsWith("n't")) return [token.slice(0, -3), "not"];
      if (token.endsWith("-free")) return ["no", token.slice(0, -5)];
      return token.length <= LONGEST_WORD ? token.replace(/'s$/, "") : [];
    });
    return tokens.flatMap((token) => token.split("-"))
      .filter((word) => word && !this.index.passed_over.includes(word))
      .map((word) => (this.index.linking_verbs.includes(word) ? "is" : word))
      .filter((word, at, words) => !(word === "is" && words[at - 1] === "is"));
  }

  pluralOf(word) {
    if (this.irregular.has(word)) return this.irregular.get(word);
    if (/(?:[sxz]|[cs]h)$/.test(word)) return `${word}es`;
    return /[^aeiou]y$/.test(word) ? `${word.slice(0, -1)}ies` : `${word}s`;
  }

  /** These words in a row, each in the singular or plural, and unless `isQuoted` in its other spellings. */
  literal(words, isQuoted = false) {
    const places = words.map((word, at) => {
      // "pedestrians crossing" is no "pedestrian crossing".
      if (isQuoted && at + 1 < words.length && !this.index.stop_words.includes(words[at + 1])) return [word];
      const singulars = [word.slice(0, -1), word.slice(0, -2), `${word.slice(0, -3)}y`, ...this.irregular.keys()];
      const own = [word, ...singulars.filter((each) => each.length > 1 && this.pluralOf(each) === word)];
      const same = isQuoted ? [] : this.index.same_words.filter((set) => set.some((each) => own.includes(each)));
      return [...own, ...same.flat()].flatMap((form) => [form, this.pluralOf(form)]);
    });
    return { name: `"${words.join(" ")}"`, phrases: [places] };
  }

  /** Things to search for, and the negations and alternatives between them. */
  *readItems(query) {
    const run = [];
    for (const { groups: { minus, quoted, bare, mark } } of query.replace(COMMA_BEFORE_OR, " or ").matchAll(PIECE)) {
      const words = this.splitWords(quoted ?? bare ?? "");
      if (minus || !bare) yield* this.readWords(run.splice(0));
      if (mark === "|") yield "or";
      else if (minus && words.length) yield "not";
      if (quoted && words.length) {
        yield this.literal(words, true);
      } else if (words.length > 1 && !words.some((word) => this.operators.includes(word))) {
        // Words joined by hyphens or underscores are one thing.
        yield* this.readWords(run.splice(0));
        yield this.findNamed(words) ?? this.literal(words);
      } else {
        run.push(...words);
      }
    }
    yield* this.readWords(run);
  }

  /** The longest run of words that the taxonomy knows is one thing, so "fire truck" is no fire. */
  *readWords(words) {
    while (words.length) {
      const run = words.slice(0, LONGEST_RUN);
      while (run.length > 1 && !this.findNamed(run) && !this.isCompound(run)) run.pop();
      if (this.operators.includes(run[0])) yield run[0];
      else if (run.length > 1 || !this.index.stop_words.includes(run[0])) yield this.findNamed(run) ?? this.literal(run);
      words = words.slice(run.length);
    }
  }

  /** The tag that has these words as its name, or else as a synonym. */
  findNamed(words) {
    const { tags } = this.index;
    return tags.find((tag) => isOneOf(words, tag.synonyms.slice(0, 1))) ?? tags.find((tag) => isOneOf(words, tag.synonyms));
  }

  isCompound(words) {
    if (words.some((word) => this.index.stop_words.includes(word) || this.operators.includes(word))) return false;
    return this.index.tags.some((tag) => isOneOf(words, tag.phrases) || isOneOf(words, tag.exceptions));
  }
}

function isOneOf(words, phrases) {
  return phrases.some((places) => places.length === words.length && words.every((word, at) => places[at].includes(word)));
}

function describeClause({ choices, isExcluded }) {
  const names = choices.map(({ name }) => name).join(" or ");
  return (isExcluded ? "not " : "") + (choices.length > 1 ? `(${names})` : names);
}
