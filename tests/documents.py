"""Generated documents with known topics, for the tests of text."""

import numpy as np

ENGLISH = {
    "sport": "football goal striker league coach stadium referee match penalty champion",
    "finance": "bank shares dividend investor profit bond inflation stock loan interest",
    "cooking": "recipe oven butter flour garlic soup roast sauce dough pepper",
}
KOREAN = {
    "sport": "축구 경기 선수 감독 우승 월드컵 경기장 득점 프로야구 결승전",
    "finance": "은행 금리 주식 투자자 환율 증권사 대출 채권 배당금 코스피",
    "cooking": "김치찌개 요리 양념 된장 마늘 불고기 냄비 고추장 참기름 반찬",
}
CHINESE = {
    "sport": "足球 世界杯 运动员 教练 比赛 冠军 体育场 裁判 进球 联赛",
    "finance": "银行 利率 股票 投资者 通货膨胀 贷款 债券 证券 汇率 基金",
    "cooking": "厨房 酱油 饺子 麻婆豆腐 炒菜 大蒜 面条 火锅 食谱 米饭",
}
THAI = {
    "sport": "ฟุตบอล นักกีฬา สนาม ประตู กรรมการ แชมป์ ทีมชาติ แข่งขัน",
    "finance": "ธนาคาร ดอกเบี้ย ตลาดหุ้น ลงทุน เงินเฟ้อ พันธบัตร กำไร สินเชื่อ",
    "cooking": "อาหาร กระเทียม ก๋วยเตี๋ยว น้ำปลา มะนาว ต้มยำ ข้าวผัด พริกไทย",
}
# Each language's topics, the words that all topics use, what may follow a word, and its space.
LANGUAGES = {
    "english": (ENGLISH, "the of and said today people new year city week", ["", "", ","], " "),
    "korean": (
        KOREAN,
        "오늘 사람 그리고 있다 이번 지역",
        ["는", "를", "가", "에서", "의", ""],
        " ",
    ),
    "chinese": (CHINESE, "今天 我们 已经 可以 一个 因为", ["", "", "的", "了", "。"], ""),
    "thai": (THAI, "วันนี้ และ ของ ที่ เป็น ไม่", [""], ""),
}

# For languages with spaces: some function words, and the words of five subjects.
SUBJECTS = {
    "en": (
        "the of and with that is",
        "football goal coach league, bank loan mortgage dividend, oven butter garlic soup, "
        "solar panel inverter battery, war car pain son",
    ),
    "de": (
        "der die und war hat nicht",
        "Fußball Tor Trainer Liga, Bank Kredit Zinsen Aktie, Ofen Butter Knoblauch Suppe, "
        "Sonne Strom Dach Batterie, Arzt Klinik Fieber Impfung",
    ),
    "fr": (
        "le les des dans son pour",
        "football ballon stade ligue, banque crédit impôt bourse, four beurre ail soupe, "
        "soleil panneau toit batterie, médecin hôpital fièvre vaccin",
    ),
    "es": ("el los del con una pero", "fútbol gol estadio liga, banco crédito bolsa deuda"),
    "pt": ("os não uma com ao pelo", "futebol golo estádio liga, banco crédito bolsa dívida"),
    "it": ("il che della gli non sono", "calcio rete stadio arbitro, banca credito borsa debito"),
    "nl": ("het een van niet zijn voor", "voetbal doelpunt stadion club, bank lening beurs schuld"),
    "ru": ("на что это как не по", "футбол гол стадион тренер, банк кредит биржа налог"),
    "ar": ("في من على هذا التي عن", "كرة ملعب مدرب هدف, بنك قرض بورصة ضريبة"),
    "tr": ("ve bu için İçin ile daha", "futbol gol stadyum hakem, banka kredi borsa vergi"),
    "hi": ("का है और में से को", "क्रिकेट गेंद मैदान खिलाड़ी, बैंक ऋण बाजार ब्याज"),
    "id": ("yang dan di untuk dengan ini", "bola gol stadion wasit, bank kredit saham pajak"),
    "pl": ("się nie na że jest oraz", "piłka bramka stadion trener, bank kredyt giełda podatek"),
}


def subjects(code):
    """The words of each subject in one of the `SUBJECTS`' languages."""
    return [subject.split() for subject in SUBJECTS[code][1].split(", ")]


def sentences(code, words, n, seed=0):
    """Texts of three of these words, among all of the language's function words."""
    rng, function_words = np.random.default_rng(seed), SUBJECTS[code][0].split()
    drawn = ([*rng.choice(words, 3, replace=False), *function_words] for _ in range(n))
    return [" ".join(rng.permutation(one)) for one in drawn]


def documents(n=150, language="english", seed=0, shares=(1, 1, 1), length=14):
    """An array of texts, and each one's topic by name."""
    rng = np.random.default_rng(seed)
    topics, common, endings, space = LANGUAGES[language]
    truth = rng.choice(list(topics), n, p=np.array(shares) / sum(shares))
    texts = []
    for topic in truth:
        words = [*rng.choice(topics[topic].split(), length), *rng.choice(common.split(), length)]
        texts.append(space.join(word + rng.choice(endings) for word in rng.permutation(words)))
    return np.array(texts, object), truth
