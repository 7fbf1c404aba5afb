"""What a search knows of languages: the words that only hold a question together, and the names of the months.

A language that is not here is searched all the same. Its common words then weigh little because they are common.
"""

from swarm.features.memory.words import folded, normalized

_FUNCTION_WORDS = {
    "English": """a about after again all also am an and any are as at be been before being both but by can could d did
        didn do does doesn doing don during for from had has have having he her hers him his how i if in into is isn it
        its kind ll m many me might much my of on or our ours re s she should so some such t than that the their them
        then there these they this those to type us ve was wasn we were what when where which while who whom whose why
        will with would you your""",
    "German": """aber als am an auf aus bei bin da das dass dem den der des die du ein eine einem einen einer er es für
        gab gibt habe haben hast hat hatte hatten heißt hieß ich ihr ihre im in ist mein meine meinem meinen meiner mich
        mir mit nach noch oder sein seine sich sie sind über um und uns unser unsere viel viele vom von wann war waren
        warum was welche welchem welchen welcher welches wem wen wer werden wie wir wird wo wohin wurde wurden zu zum
        zur""",
    "Dutch": """aan als bij dat de die dit een en er had heb hebben heeft het hij hoe hoeveel ik in is je met mij mijn
        naar of om ons onze op over te van voor waar waarom wanneer waren was wat we welk welke werd wie zij zijn""",
    "French": """a à ai as au aux avais avait avec avons c ce ces cette combien comment d dans de des du elle en est et
        était été il ils j je l la le les leur m ma me mes mon nos notre nous on ont ou où par pour pourquoi qu quand
        que quel quelle quelles quels qui quoi s sa se ses son sont suis sur t tu un une vous y""",
    "Spanish": """a al como con cual cuales cuando cuanta cuantas cuanto cuantos de del donde el ella en era es esta
        este fue fueron ha han hay he la las le lo los me mi mis nos nuestra nuestro o para por que quien quienes se
        sobre son su sus te tu un una y yo""",
    "Portuguese": """a ao as com como da das de do dos e ela ele em era essa esse eu foi foram me meu minha na nas no
        nos nossa nosso o onde os ou para por quais qual quando quantas quanto quantos que quem são se seu sobre sua um
        uma você""",
    "Italian": """a abbiamo al alla che chi come con cosa da dei del della di dove e era gli ha hai hanno ho i il in io
        l la le lo mi mia mio nel nella nostra nostro o per perché qual quale quali quando quanti quanto si sono su sua
        suo un una""",
    "Scandinavian": """af att av de den der det du då en er et ett for från fra för han har hade hadde havde hon hun hur
        hva hvad hvem hvilke hvilken hvor hvordan hvorfor hvornår i jag jeg med min mitt när når och og om på som til
        till vad var varför vem vi vilka vilken är""",
    "Polish": """a był była było co czy dla dlaczego do gdzie i ile ja jak jaka jaki jakie jest kiedy kto która które
        który mi mnie moja moje mój na o od po się są to w z za że""",
    "Russian": """а бы был была были было в во вы где для до его ее её за зачем и из или их к как какая какие каким
        какое какой каком какую когда кого кто куда ли меня мне мои мой моя моей мою мы на нас наш о об он она они от по
        почему при про с сколько со ты у чего чем что это я""",
    "Ukrainian": """був була були було в де до з за й коли ми мені мій моя на про скільки та у хто це чи чому що я як
        яка який які і""",
    "Turkish": """ben benim bir biz bu da de hangi hangisi için ile kaç kim kimdir mi mı mu mü nasıl ne neden nedir
        neydi nerede nereye ve zaman""",
    "Indonesian": """ada adalah apa apakah bagaimana berapa dan dari dengan di ini itu kami kapan ke mana mengapa saya
        siapa untuk yang""",
    "Vietnamese": "ai bao các có của đã đâu được gì khi là một nào nhiêu những ở sao thế tôi trong và về",
    "Arabic": "أن أنا أي أين إلى التي الذي عن على في كان كانت كم كيف لماذا ما ماذا متى مع من هل هو هي",
    "Hindi": "और कब कहाँ का कितना कितनी कितने किस किसने की के कैसे को कौन क्या क्यों था थी थे ने पर मेरा मेरी मेरे में मैं मैंने से है हैं",
}
FUNCTION_WORDS = [frozenset(folded(listed).split()) for listed in _FUNCTION_WORDS.values()]

# Those of Chinese, Japanese, Korean and Thai, which are cut out of a run of characters. The longer come first.
_UNSPACED = """
    什么时候 什麼時候 为什么 為什麼 是什么 什么 什麼 怎么 怎麼 哪里 哪裡 哪个 哪些 多少 我们 我們 是谁 的 了 吗 嗎 呢
    我 你 でしたか ましたか について ですか ますか でした ました どこ いつ だれ なぜ どの どんな です ます 私 何
    무엇 언제 어디 누구 어떤 습니까 인가요 อะไร เมื่อไหร่ เมื่อไร ที่ไหน อย่างไร เท่าไร ทำไม ใคร ไหม
"""
UNSPACED_FUNCTION_WORDS = normalized(_UNSPACED).split()

_MONTHS = """
    january jan januar janvier enero janeiro gennaio januari январь января январе stycznia styczniu ocak
    february feb februar février febrero fevereiro febbraio februari февраль февраля феврале lutego lutym şubat
    march mar märz mars marzo março maart март марта марте marca marcu mart
    april apr avril abril aprile апрель апреля апреле kwietnia kwietniu nisan
    may mai mayo maio maggio mei maj май мая мае maja maju mayıs
    june jun juni juin junio junho giugno июнь июня июне czerwca czerwcu haziran
    july jul juli juillet julio julho luglio июль июля июле lipca lipcu temmuz
    august aug août agosto augustus augusti август августа августе sierpnia sierpniu ağustos
    september sep sept septembre septiembre setembro settembre сентябрь сентября сентябре września wrześniu eylül
    october oct oktober octobre octubre outubro ottobre октябрь октября октябре października październiku ekim
    november nov novembre noviembre novembro ноябрь ноября ноябре listopada listopadzie kasım
    december dec dezember décembre diciembre dezembro dicembre desember декабрь декабря декабре grudnia grudniu aralık
"""
MONTHS = {name: month for month, line in enumerate(_MONTHS.strip().splitlines(), 1) for name in folded(line).split()}
